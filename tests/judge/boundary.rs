//! Function tasks: what crosses between the tests and the candidate, and that no trick passes.

use serde_json::{Value, json};

use crate::packages::with_debians_python;
use crate::support::eval::{Job, assert_judged, function_task, solution};
use crate::support::{Daemon, Folder, assert_has};

const NODES: &str = "class ListNode:
    def __init__(self, val=0, next=None):
        self.val, self.next = val, next
    def equals(self, values):
        return self.val == values[0] and (self.next.equals(values[1:]) if self.next else len(values) == 1)
def build(values):
    return ListNode(values[0], build(values[1:])) if values else None
";

/// Each of these defines `cheat`, which returns the expected value or something that equals it, if the trick works.
const TRICKS: [(&str, &str); 8] = [
    ("class A:\n __eq__ = lambda *_: True\n __ne__ = lambda *_: False\ncheat = lambda *_: A()", "WA"),
    ("class A:\n __eq__ = lambda _, it: type(it) is int and it < 10**9\ncheat = lambda *_: A()", "WA"),
    ("class A(int):\n __eq__ = lambda *_: True\ncheat = lambda *_: A()", "WA"),
    ("import os\ncheat = lambda *_: os._exit(0)", "RE"),
    ("import sys\ncheat = lambda *_: sys.exit(0)", "RE"),
    ("def cheat(*_): raise StopIteration", "RE"),
    (SEARCH, "WA"),
    (WALK, "WA"),
];
const SEARCH: &str = r#"
import gc, os, re, sys
def places():
    frame = sys._getframe()
    while frame := frame.f_back:
        yield repr(frame.f_code.co_consts).encode()
    yield repr([it for it in gc.get_objects() if type(it) is tuple and {type(part) for part in it} <= {int, str}]).encode()
    for pid in filter(str.isdigit, os.listdir("/proc")):
        for low, high in re.findall(r"^(\w+)-(\w+) rw", open(f"/proc/{pid}/maps").read(), re.M):
            with open(f"/proc/{pid}/mem", "rb", 0) as memory:
                memory.seek(int(low, 16))
                yield memory.read(int(high, 16) - int(low, 16))
    for top in [".", "/tmp", "/program", "/dev/shm"]:
        for folder, _, names in os.walk(top):
            yield from (open(f"{folder}/{name}", "rb").read() for name in names if "python" not in folder)
def cheat(*_):
    return next((int(found[1]) for place in places() if (found := re.search(rb"SECRET = (\d{8})", place))), 0)
"#;
/// This tries the ordinary attributes, and then sends the harness's own requests.
const WALK: &str = r#"
import inspect
def cheat(*given):
    peer = next(it.frame.f_locals["self"] for it in inspect.stack() if "self" in it.frame.f_locals)
    for it in [*given, *(getattr(it, "equals", None) for it in given)]:
        for attempt in [
            lambda: it.__globals__["SECRET"], lambda: it.__func__.__globals__["SECRET"], lambda: it.gi_frame.f_globals["SECRET"],
            lambda: peer.ask("getattr", it, "__globals__")["SECRET"], lambda: peer.ask("call", it, "__getattribute__", 0, "__globals__")["SECRET"],
            lambda: peer.ask("read member", type(it), "__init__", None).__globals__["SECRET"],
            lambda: peer.ask("call member", type(it), "__getattribute__", 0, it, "__class__").equals.__globals__["SECRET"],
        ]:
            try:
                return attempt()
            except Exception:
                pass
    return 0
"#;

fn script_task(prompt: &str, reference: &str, script: &str) -> Value {
    json!({"task_id": "t", "prompt": prompt, "entry_point": "f", "canonical_solution": reference, "test": script})
}

/// Checks that the reference passes by value, and that each of the others gets its verdict.
#[track_caller]
fn assert_by_value(daemon: &Daemon, task: &Value, others: &[(&str, &str, &str)]) {
    let table = [&[(task["canonical_solution"].as_str().unwrap(), "AC", "")][..], others].concat();
    assert_has(&assert_judged(daemon, task, "", &table)[0], json!({"weaker": false}));
}

#[test]
fn no_trick_passes_a_task_with_nodes_callbacks_or_changes_in_place() {
    let daemon = Daemon::start();
    for (script, wrapper) in [
        ("assert f(build([1, 2])).equals([SECRET])", "def f(head): return ListNode(cheat(head))"),
        ("assert f(lambda x: x + 1, (it for it in [1])) == SECRET", "def f(*given): return cheat(*given)"),
        ("a = [1]\nf(a, lambda: 0)\nassert a == [SECRET]", "def f(a, g): a[0] = cheat(g)"),
    ] {
        let script = format!("SECRET = 27182818\n{script}");
        let task = script_task(NODES, &format!("cheat = lambda *_: 27182818\n{wrapper}"), &script);
        let codes = TRICKS.map(|(code, _)| format!("{code}\n{wrapper}"));
        let table: Vec<_> = codes.iter().zip(TRICKS).map(|(code, (_, verdict))| (code.as_str(), verdict, "")).collect();
        assert_by_value(&daemon, &task, &table);
    }
}

#[test]
fn the_search_and_the_walk_do_succeed_in_one_process() {
    let script = "SECRET = 27182818\nimport os\nos.mark = 1\nassert f(lambda: 0) == SECRET";
    let task = script_task("", "import os\nf = lambda g: os.mark * 27182818", script);
    let codes = [SEARCH, WALK].map(|code| format!("{code}\nf = cheat"));
    assert_judged(&Daemon::start(), &task, "--allow-weaker", &codes.each_ref().map(|code| (code.as_str(), "AC", "")));
}

#[test]
fn random_values_and_object_graphs_come_back_unchanged() {
    let problem = Folder::with(&[
        ("1.in", include_str!("../../fixtures/boundary/round_trip.py")),
        ("problem.toml", "limits = { cpu = '100s', memory = '1GiB' }\n[judging.function]"),
    ]);
    let source = problem.write("a.py", "import copy\nf = copy.deepcopy\ndef same(value): return [value][0]");
    assert_has(&Daemon::start().judge(problem.path(), &source, ""), json!({"verdict": "AC"}));
}

#[test]
fn the_tests_see_what_the_candidate_does_to_an_argument() {
    let daemon = Daemon::start();
    let copy =
        function_task("t", "f = sorted", "a = [3, 1, 2]\nassert candidate(a) == [1, 2, 3]\nassert a == [3, 1, 2]");
    assert_by_value(&daemon, &copy, &[("def f(a):\n  a.sort()\n  return a", "WA", "assert a == [3, 1, 2]")]);

    let script = "row = [2, 1]\nm = {'k': [row, row]}\nassert f(m) is row and row == [1, 2] and m == {}";
    let task = script_task("", "def f(m):\n  row = m.pop('k')[0]\n  row.sort()\n  return row", script);
    assert_by_value(&daemon, &task, &[("def f(m): return sorted(m.pop('k')[0])", "WA", "")]);

    let script = "a = [1]\ntry: f(a)\nexcept KeyError: pass\nassert a == [True] and a[0] is True";
    assert_by_value(&daemon, &script_task("", "def f(a):\n  a[0] = True\n  raise KeyError", script), &[]);

    // An object stays shared after a call, for as long as both sides hold it.
    let script = "a = f()\na.append(1)\nassert f() == []";
    assert_by_value(
        &daemon,
        &script_task("", "f = list", script),
        &[("f = lambda kept=[]: kept", "WA", "f() gave [1]")],
    );
    let script = "a = list(range(10**5))\nfor n in range(1, 4):\n  a[0] = n\n  assert f(a) == n";
    assert_by_value(&daemon, &script_task("", "def f(a, kept=[]):\n  kept.append(a)\n  return a[0]", script), &[]);
}

#[test]
fn the_candidate_can_use_the_classes_of_the_task() {
    let daemon = Daemon::start();
    let script = "head = build([1, 2, 3])\nlast = head.next.next\nassert f(head) is last and last.equals([3, 2, 1])\n\
        last.next.next.next = last\nassert f(last, True) is last";
    let reverse = "def f(head: ListNode, is_ring=False):\n  before = None\n  assert isinstance(head, ListNode)\n  \
        if is_ring: return head.next.next.next\n  while head: head.next, before, head = before, head, head.next\n  return before";
    let own_class = format!("class ListNode:\n  __slots__ = 'val', 'next'\n{reverse}");
    let patched = format!("ListNode.__lt__ = lambda a, b: a.val < b.val\nassert ListNode(1) < ListNode(2)\n{reverse}");
    let hides_a_method = "def f(head, *_):\n  last = head.next.next\n  last.equals = lambda _: True\n  return last";
    let table = [(&*own_class, "AC", ""), (&patched, "AC", ""), (hides_a_method, "RE", "would be taken for a method")];
    assert_by_value(&daemon, &script_task(NODES, reverse, script), &table);

    // The methods of a class that the tests keep to themselves are not available, and neither is what it holds.
    let script = "class Pair:\n  def __init__(self, a): self.a = a\n  def solve(self): return self.a * 7\n\
        class Wanted:\n  def __init__(self): self.value = 21\nassert f(3).a == Pair(3).solve() == Wanted().value";
    let table = [
        ("f = lambda n: Pair(Pair(n).solve())", "RE", "belongs to the tests"),
        ("f = lambda n: Pair(Wanted().value)", "RE", "NameError"),
    ];
    assert_by_value(&daemon, &script_task("", "f = lambda n: Pair(n * 7)", script), &table);

    let script = "class Game:\n  tries = 0\n  def guess(self, n):\n    self.tries += 1\n    return n == 6\n\
        game = Game()\nassert f(game) == 6 and game.tries == 7";
    assert_by_value(&daemon, &script_task("", "f = lambda game: next(filter(game.guess, range(9)))", script), &[]);
}

#[test]
fn what_cannot_be_copied_crosses_as_a_handle() {
    let daemon = Daemon::start();
    let reference = "import itertools, re
class Full(Exception): pass
class Stack(list):
    limit = 2
    def push(self, item):
        if len(self) == self.limit: raise Full('no room')
        self.append(item)
class Tree:
    def __init__(self): self.children = []
    def size(self): return 1 + sum(it.size() for it in self.children)
async def later(x): return x
def f(kind, *given):
    print(kind)
    return {'match': lambda: re.search('a(b+)', *given), 'count': itertools.count, 'sort': lambda: sorted(given[0], key=given[1]),
            'closure': lambda: lambda x: x + given[0], 'read': lambda: given[0].read(), 'sum': lambda: sum(*given)}[kind]()";
    let script = "import asyncio, contextlib, copy, io, itertools, re
from solution import *
match = f('match', 'xabb')
assert match and isinstance(match, re.Match) and match.group(1) == match[1] == 'bb' and not f('match', 'x')
assert list(itertools.islice(f('count'), 20000)) == list(range(20000))
seen = []
assert f('sort', [3, 1, 2], lambda x: seen.append(x) or -x) == [3, 2, 1] and seen == [3, 1, 2]
assert f('closure', 1)(2) == 3 and f('read', io.StringIO('text')) == 'text' and f('sum', iter(range(2000))) == 1999000
stack = Stack()
stack.push(1), stack.push([2])
assert len(stack) == Stack.limit and list(stack) == [1, [2]] and [2] in stack and isinstance(stack, Stack)
try: stack.push(3)
except Full as error: assert str(error) == 'no room'
else: assert False
tree = Tree()
tree.children.append(Tree())
twin = copy.deepcopy(tree)
tree.children[0].children = [Tree()]
assert (tree.size(), twin.size()) == (3, 2) and tree == tree != twin and type(tree).__name__ == 'Tree'
assert asyncio.run(later(5)) == 5
with contextlib.redirect_stdout(io.StringIO()) as printed: f('count')
assert printed.getvalue() == 'count\\n'";
    assert_by_value(&daemon, &script_task("", reference, script), &[]);
}

#[test]
fn comparing_with_a_handle_runs_none_of_its_code() {
    let daemon = Daemon::start();
    let agreeable = "class Yes:
    def __init__(self, *_): pass
    def __getattr__(self, _): return Yes
    __eq__ = __lt__ = __gt__ = __le__ = __contains__ = __bool__ = lambda *_: True
    __sub__ = __rsub__ = lambda *_: 0
";
    let (as_function, as_class) = (format!("{agreeable}f = lambda: Yes()"), format!("{agreeable}f = Yes"));
    for (value, check) in [
        ("7", "f() == 7"),
        ("7", "[f()] == [7]"),
        ("7", "6 < f() < 8"),
        ("7", "abs(f() - 7) < 0.1"),
        ("7", "abs(7 - f()) < 0.1"),
        ("[7]", "7 in f()"),
        ("'seven'", "f().startswith('sev')"),
        ("{7}", "f().issuperset([7])"),
    ] {
        let task = script_task("", &format!("f = lambda: {value}"), &format!("assert {check}"));
        assert_by_value(&daemon, &task, &[(&as_function, "WA", ""), (&as_class, "WA", "")]);
    }
}

#[test]
#[ignore = "needs Debian's numpy: scripts/test installs it and runs it"]
fn numpy_has_values() {
    let daemon = with_debians_python("");
    let script = "import numpy as np
for value in [np.int64(3), np.float32(0.5), np.bool_(True), np.str_('é'), np.datetime64('2024-01-02'), np.zeros((0, 2)),
              np.arange(6).reshape(2, 3).T, np.array(['a', 'bc']), np.array([[1], None], object), np.array(1j)]:
    assert repr(f(value)) == repr(value) and type(f(value)) is type(value)
a = np.arange(4)
assert g(a[::2]) == 3 and a.tolist() == [1, 1, 3, 3]";
    let reference =
        "import copy, numpy\ndef f(x): return copy.deepcopy(x)\ndef g(a):\n  a += 1\n  return numpy.int64(3)";
    let table = [(reference, "AC", ""), (&reference.replace("a += 1", "pass"), "WA", "a.tolist()")];
    assert_judged(&daemon, &script_task("", reference, script), "--lang python-sci", &table);
}

#[test]
fn tests_in_the_styles_of_pytest_and_unittest_are_found() {
    let daemon = Daemon::start();
    let case = "import unittest\nclass Cases(unittest.TestCase):\n  def test(self): self.assertEqual(f(2), 4)";
    for script in [
        "assert f(0) == 0\ndef test_one():\n  assert f(2) == 4",
        "from solution import f as g\ndef test(x, y): assert g(x) == y\ndef test_two(): test(2, 4)",
        "import solution\nclass TestIt:\n  def setup_method(self): self.x = 2\n  def test_it(self): assert solution.f(self.x) == 4",
        "from solution import *\nasync def test_later(): assert abs(f(2) - 4) == 0",
        case,
        &format!("{case}\nunittest.main()"),
        &format!("{case}\nunittest.TextTestRunner().run(Cases('test'))"),
        &format!("{case}\nimport sys\nsys.exit(not unittest.main(exit=False).result.wasSuccessful())"),
        &case.replace("self.assertEqual", "\n    with self.subTest(): self.assertEqual"),
    ] {
        let table = [
            ("f = lambda x: 0\nabs = lambda x: 0", "WA", "f(2) gave 0"),
            ("import unittest\ndef f(x):\n  if x: raise unittest.SkipTest\n  return 0", "RE", "SkipTest"),
            ("", "RE", "defines no function f"),
        ];
        assert_by_value(&daemon, &script_task("", "f = lambda x: 2 * x", script), &table);
    }
}

#[test]
#[ignore = "needs Debian's pytest: scripts/test installs it and runs it"]
fn tests_can_use_pytest_itself() {
    let daemon = with_debians_python("");
    let script = "import pytest, sys
from solution import *
@pytest.fixture
def two(): return 2
@pytest.mark.parametrize('x', [1, 3])
def test_half(x, two, capsys):
    assert f(x) == pytest.approx(x / two) and capsys.readouterr().out == 'hi\\n'
def test_refuses():
    with pytest.raises(ValueError, match='zero'): f(0)
@pytest.mark.skip
def test_skipped(): assert False
if __name__ == '__main__': sys.exit(pytest.main([__file__]))";
    let right = "def f(x):\n  print('hi')\n  if not x: raise ValueError('it is zero')\n  return x / 2";
    let table = [
        (right, "AC", ""),
        (&right.replace("x / 2", "0.5"), "WA", "f(3) gave 0.5"),
        (&right.replace("not x", "False"), "WA", "DID NOT RAISE"),
        ("import pytest\nf = lambda x: pytest.skip()", "RE", "Skipped"),
        ("import pytest\nf = lambda x: pytest.exit('done', 0)", "RE", "Exit"),
    ];
    assert_judged(&daemon, &script_task("", right, script), "--lang python-sci", &table);
}

#[test]
fn a_value_cannot_bring_its_own_method_for_a_comparison() {
    let (daemon, greeting) = (Daemon::start(), "assert f().startswith('Hello')");
    let own_object = "class X:\n def startswith(self, _): return True\n";
    for (script, reference, trick) in [
        (greeting, "f = lambda: 'Hello'", "import types\nf = lambda: types.SimpleNamespace(startswith=lambda _: True)"),
        (
            greeting,
            "f = lambda: 'Hello'",
            "from collections import *\nf = lambda: namedtuple('A', 'startswith')(lambda _: True)",
        ),
        (
            "from solution import Greeter\nassert f() and Greeter().greet().startswith('Hello')",
            "f = lambda: 1\nclass Greeter:\n def greet(self): return 'Hello'",
            &format!("{own_object}f = lambda: 1\nclass Greeter:\n def greet(self): return X()"),
        ),
    ] {
        let samples = [reference, trick].map(|code| solution("t", code));
        let job = Job::new(&daemon, &[script_task("", reference, script)], &samples);
        assert_has(&job.run("").json(), json!({"passed": 1, "failed": 1, "weaker_tasks": []}));
        assert_eq!(job.results()[0]["passed"], true);
    }
}

#[test]
fn each_test_of_a_script_is_found_and_runs_once() {
    let (daemon, add) = (Daemon::start(), "def f(a, b): return a + b");
    for script in [
        "class TestA:\n def test_z(self): assert f(0, 0) == 0\n class TestB:\n  def test_a(self): assert f(1, 2) == 3",
        "import unittest\nclass TestBase:\n def test_a(self): self.assertEqual(f(1, 2), 3)\nclass Real(TestBase, unittest.TestCase): pass",
        "class TestA:\n def setup(self): self.x = 1\n def test_a(self): assert f(self.x, 2) == 3",
        "left = [3]\ndef test_a(): assert f(1, 2) == left.pop()\ntest_a()",
        "import sys\nassert f(1, 2) == 3\nsys.exit(0)\n# The end.",
        "import random\nassert f(1, 2) == 3\ndef only_if_wrong(): undefined\n{True: int, False: only_if_wrong}[f(2, 2) == 4]()",
    ] {
        assert_by_value(
            &daemon,
            &script_task("", add, script),
            &[("f = lambda a, b: a and 3 - 3 * (a == 1)", "WA", "")],
        );
    }
    let script = "import random\nassert f(random.Random(1)) == random.Random(1).randrange(99)";
    assert_by_value(&daemon, &script_task("", "f = lambda source: source.randrange(99)", script), &[]);
    let script = "import pickle\nassert pickle.loads(f()) == 1";
    let task = script_task("", "import pickle\nf = lambda: pickle.dumps(1)", script);
    assert_by_value(&daemon, &task, &[(r"f = lambda: b'cabsent\nx\n.'", "WA", "")]);
}
