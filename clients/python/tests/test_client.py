"""tests/judge/scores.rs runs these tests, with JUDGED_SOCKET set and judgectl on the PATH."""

import asyncio
import importlib.util
import json
import os
import pickle
import tempfile
import unittest
from unittest import mock

from judged import AsyncClient, Client, JudgeError, RequestError, batches, rewards

ADD = "print(sum(map(int, input().split())))"
TESTS = {"inputs": ["1 2", "2 2"], "outputs": ["3", "4"]}
TASK = {"input_output": json.dumps(TESTS)}
NO_TASK = {"question": "What?"}
REPLIES = [f"```python\n{code}\n```" for code in (ADD, "print(4)")]
ROOMY = {"cpu": "30s", "wall": "60s"}


class ClientTest(unittest.TestCase):
    def test_a_large_batch_is_split_and_keeps_its_order(self):
        items = [{"task": task, "response": reply} for task in (TASK, NO_TASK, TASK) for reply in REPLIES]
        with mock.patch.object(batches, "MAX_ITEMS", 4):
            scores = Client().score(items, all_tests=True)
        self.assertEqual([it.passed for it in scores], [True, False, None, None, True, False])
        self.assertEqual([it.tests_passed for it in scores], [2, 1, 0, 0, 2, 1])
        self.assertEqual(scores[2].error["code"], "invalid_problem")
        self.assertEqual(Client().score([]), [])

    def test_problems_runs_executions_and_events(self):
        client = Client()
        client.add_problem("own-sum", [{"input": "1 2", "answer": "3"}], limits=ROOMY)
        self.assertIn("own-sum", [it["problem"] for it in client.problems()])
        start = list(client.events(follow=False))[-1].id
        report = client.run("own-sum", ADD, key="one", labels={"who": "a&b=c"})
        self.assertEqual(report["verdict"], "AC")
        self.assertEqual(client.run("own-sum", ADD, key="one", labels={"who": "a&b=c"})["run"], report["run"])
        self.assertEqual(client.report(report["run"])["binding"], report["binding"])
        self.assertEqual([it["run"] for it in client.runs(labels={"who": "a&b=c"})], [report["run"]])
        event = next(client.events(after=start))
        self.assertEqual((event.kind, event.run["run"]), ("run", report["run"]))
        self.assertEqual(client.execute(ADD, stdin="20 22", record=False)["cases"][0]["stdout"], "42\n")

    def test_a_refusal_and_a_wrong_address_raise_at_once(self):
        with self.assertRaises(RequestError) as raised:
            Client().problem("absent")
        self.assertEqual(pickle.loads(pickle.dumps(raised.exception)).code, "not_found")
        with tempfile.TemporaryDirectory() as folder, self.assertRaisesRegex(RequestError, "cannot reach the daemon"):
            Client(socket=f"{folder}/absent").problem("a")

    def test_a_private_daemon_leaves_nothing_behind(self):
        with tempfile.TemporaryDirectory() as folder, mock.patch.object(tempfile, "tempdir", folder):
            with Client.local(slots=1) as client:
                self.assertTrue(client.score([{"task": TASK, "solution": ADD}])[0].passed)
                self.assertTrue(os.listdir(folder))
            self.assertEqual(os.listdir(folder), [])
            with self.assertRaisesRegex(RequestError, "absent.toml"):
                Client.local(config=f"{folder}/absent.toml")


class AsyncTest(unittest.IsolatedAsyncioTestCase):
    async def test_batches_run_side_by_side(self):
        async with AsyncClient() as client:
            both = await asyncio.gather(*(client.score([{"task": TASK, "response": it}]) for it in REPLIES))
            self.assertEqual([scores[0].verdict for scores in both], ["AC", "WA"])
            streamed = {index: it.passed async for index, it in client.stream_scores([{"task": TASK, "solution": ADD}])}
            self.assertEqual(streamed, {0: True})

    async def test_a_cancelled_task_frees_its_slots(self):
        async with AsyncClient.local(slots=1) as client:
            sleeper = client.score([{"task": TASK, "solution": "time.sleep(3000)"}], limits={"wall": "3000s"})
            with self.assertRaises(asyncio.TimeoutError):
                await asyncio.wait_for(sleeper, 1)
            self.assertTrue((await asyncio.wait_for(client.score([{"task": TASK, "solution": ADD}]), 120))[0].passed)


class RewardTest(unittest.TestCase):
    def test_a_judge_error_is_never_a_zero(self):
        self.assertEqual(rewards.rewards([TASK, TASK], REPLIES), [1, 0])
        self.assertEqual(rewards.rewards([TASK, TASK], REPLIES, partial=True), [1, 0.5])
        self.assertEqual(rewards.rewards([TASK, NO_TASK], REPLIES, on_error="none"), [1, None])
        with self.assertRaisesRegex(JudgeError, "it is no task"):
            rewards.rewards([TASK, NO_TASK], REPLIES)

    def test_trl_passes_the_columns_as_keywords(self):
        chats = [[{"role": "assistant", "content": reply}] for reply in REPLIES]
        others = {"prompts": [[{"role": "user"}]] * 2, "completion_ids": [[1], [2]], "trainer_state": object()}
        self.assertEqual(rewards.for_trl()(completions=chats, input_output=[TESTS] * 2, **others), [1, 0])
        self.assertEqual(rewards.for_trl(column="row")(completions=REPLIES, row=[json.dumps(TASK)] * 2), [1, 0])
        with self.assertRaisesRegex(ValueError, "needs its own prompt"):
            rewards.for_trl()(completions=chats, entry_point=["f"] * 2, test=["assert f()"] * 2, **others)

    def test_verl_loads_the_file_by_its_path(self):
        spec = importlib.util.spec_from_file_location("custom_module", rewards.__file__)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        given = {"data_source": "taco", "ground_truth": json.dumps(TESTS), "extra_info": {"index": 1}}
        self.assertEqual([module.verl(solution_str=it, partial=True, **given) for it in REPLIES], [1, 0.5])
        self.assertEqual(module.verl_batch(["taco"] * 2, REPLIES, [json.dumps(TESTS)] * 2, [None, {}]), [1, 0])
