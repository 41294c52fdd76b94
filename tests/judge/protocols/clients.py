"""Drives the clients from PyPI against the daemon at $JUDGED_URL. Each client is given its endpoint."""

import asyncio
import base64
import os
import unittest

import judge0
import sandbox_fusion
import ultra_piston

URL, TOKEN = os.environ["JUDGED_URL"], os.environ["JUDGED_TOKEN"]
WITH_LOGIN = URL.replace("://", f"://x:{TOKEN}@")
ADD = "print(sum(map(int, input().split())))"


class Clients(unittest.TestCase):
    def test_judge0(self):
        client = judge0.Client(endpoint=f"{URL}/judge0", headers={"X-Auth-Token": TOKEN})
        cases = [("1 2", "3"), ("2 2", "5"), ("x", "")]
        done = judge0.run(client=client, source_code=ADD, language=judge0.PYTHON, test_cases=cases)
        self.assertEqual([it.status for it in done], [3, 4, 11])
        self.assertEqual((done[0].stdout, done[2].exit_code), ("3\n", 1))
        self.assertIn("ValueError", done[2].stderr)

        header = judge0.Filesystem(content=[judge0.File(name="n.h", content="int n = 7;")])
        source = '#include <cstdio>\n#include "n.h"\nint main() { std::printf("%d", n); }'
        done = judge0.run(client=client, source_code=source, language=judge0.CPP, additional_files=header)
        self.assertEqual((done.status, done.stdout), (judge0.Status.ACCEPTED, "7"))
        self.assertLess(done.created_at, done.finished_at)
        self.assertEqual(len(client.get_statuses()), 14)

    def test_sandbox_fusion(self):
        endpoint, files = f"{WITH_LOGIN}/sandbox-fusion", {"data/a": base64.b64encode(b"ab").decode()}
        code = "open('out', 'w').write(open('data/a').read() * 2)"
        request = sandbox_fusion.RunCodeRequest(code=code, language="python", files=files, fetch_files=["out"])
        done = sandbox_fusion.run_code(request, endpoint=endpoint, max_attempts=1)
        self.assertEqual((done.status, base64.b64decode(done.files["out"])), ("Success", b"abab"))

        request = sandbox_fusion.RunCodeRequest(code="def test_a(): assert 1 == 2", language="pytest", run_timeout=60)
        done = asyncio.run(sandbox_fusion.run_code_async(request, endpoint=endpoint, max_attempts=1))
        self.assertEqual((done.status, done.run_result.return_code), ("Failed", 1))
        self.assertIn("1 failed", done.run_result.stdout)

    def test_piston(self):
        client = ultra_piston.PistonClient(base_url=f"{URL}/piston/api/v2/", api_key=TOKEN, rate_limit=0)
        self.assertIn("python", [it.language for it in client.get_runtimes()])
        done = client.post_execute("python", "3.10.0", ultra_piston.File(content=ADD), stdin="1 2")
        self.assertEqual((done.run.output, done.run.code, done.compile), ("3\n", 0, None))
        done = client.post_execute("c", "*", ultra_piston.File(content="int main() { return x; }"))
        self.assertEqual((done.compile.code, done.run.code), (1, 1))


unittest.main()
