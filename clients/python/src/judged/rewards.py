"""Reward functions for TRL's GRPO trainer and for verl. A sample that the judge could not judge never gets a 0."""

# verl loads this file by its path, so it has no relative imports.
from __future__ import annotations

import json
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from judged.client import Client
from judged.types import Item, Task

OnError = Literal["raise", "none"]
_shared: list[Client] = []
_starting = threading.Lock()


def default_client() -> Client:
    """Returns a client for JUDGED_URL or JUDGED_SOCKET. If neither is set, it starts one private daemon."""
    with _starting:
        if not _shared:
            _shared.append(
                Client() if os.environ.get("JUDGED_URL") or os.environ.get("JUDGED_SOCKET") else Client.local()
            )
        return _shared[0]


def rewards(
    tasks: Sequence[Task],
    responses: Sequence[str],
    *,
    client: Client | None = None,
    partial: bool = False,
    on_error: OnError = "raise",
    **fields: Any,
) -> list[float | None]:
    """Returns 1 for each response that passes and 0 for any other, or with `partial` the share of the tests passed.

    If a verdict is JE, this raises JudgeError, or with `on_error="none"` gives None.
    """
    if len(tasks) != len(responses):
        raise ValueError(f"there are {len(tasks)} tasks, but {len(responses)} responses")
    items: list[Item] = [{"task": task, "response": response} for task, response in zip(tasks, responses)]
    scores = (client or default_client()).score(items, all_tests=partial, **fields)
    return [None if it.passed is None and on_error == "none" else it.reward(partial=partial) for it in scores]


def for_trl(
    client: Client | None = None, *, column: str | None = None, **options: Any
) -> Callable[..., list[float | None]]:
    """Returns a function for `GRPOTrainer(reward_funcs=...)`. It takes the same options as `rewards`.

    The data set's columns are the task. With `column`, that one column holds the task, as a row, as JSON or as the name of
    a stored problem.
    """

    def judged(prompts: Sequence[Any] = (), completions: Sequence[Any] = (), **columns: Any) -> list[float | None]:
        if column:
            tasks = [json.loads(it) if isinstance(it, str) and it.startswith("{") else it for it in columns[column]]
        else:
            # The trainer also passes its own state, and the tokens of each completion.
            own = {name: it for name, it in columns.items() if isinstance(it, list) and not name.endswith("_ids")}
            if prompts and isinstance(prompts[0], str):
                own["prompt"] = list(prompts)
            elif own.keys() & {"entry_point", "stop_tokens", "declaration"} and "complete_prompt" not in own:
                raise ValueError("this format needs its own prompt, which the trainer has replaced: pass column=NAME")
            tasks = [{name: values[index] for name, values in own.items()} for index in range(len(completions))]
        responses = [it if isinstance(it, str) else it[-1]["content"] or "" for it in completions]
        return rewards(tasks, responses, client=client, **options)

    return judged


def verl_batch(
    data_sources: Sequence[str],
    solution_strs: Sequence[str],
    ground_truths: Sequence[Any],
    extra_infos: Sequence[Mapping[str, Any] | None] | None = None,
    **options: Any,
) -> list[float | None]:
    """This is for verl's batch reward manager. It takes the same options as `rewards`."""
    extras = [None] * len(ground_truths) if extra_infos is None else extra_infos
    # verl adds details of each rollout, which would make identical tasks differ.
    kept = [{"reference": it["reference"]} if it and "reference" in it else {} for it in extras]
    rows = [{"reward_model": {"ground_truth": truth}, "extra_info": extra} for truth, extra in zip(ground_truths, kept)]
    known = ("client", "partial", "on_error", "allow_weaker", "limits", "priority", "share")
    return rewards(rows, list(solution_strs), **{name: it for name, it in options.items() if name in known})


def verl(
    data_source: str, solution_str: str, ground_truth: Any, extra_info: Mapping[str, Any] | None = None, **options: Any
) -> float | None:
    """This is for verl's other reward managers, which score one response at a time."""
    return verl_batch([data_source], [solution_str], [ground_truth], [extra_info], **options)[0]
