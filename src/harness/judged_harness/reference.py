"""Runs the reference solution of a task in the style `evalplus`, and describes its results in the file `expected`."""

from __future__ import annotations

import json
import os
from typing import Any, NoReturn

from . import evalplus
from .channel import take
from .errors import describe
from .trial import Trial


class Reference(Trial):
    def main(self, settings: dict[str, Any]) -> NoReturn:
        self.settings, judge = settings, take(2)
        take(1)
        try:
            (name,), (lines, options) = settings["names"], self.read_evalplus()
            self.run_helpers()
            described = evalplus.describe_results(self.namespace[name], name, options["task"], lines)
        except BaseException as error:  # noqa: BLE001
            message = str(error) if isinstance(error, evalplus.BrokenReference) else describe(error)
            os.write(judge, message.encode("utf-8", "replace"))
            os._exit(1)
        with open("expected", "w") as file:
            file.write(json.dumps(described))
        os._exit(0)
