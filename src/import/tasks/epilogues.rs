//! Adapts tests that share a program with the candidate, so that they need no library, stop at a failure, and print a
//! proof after their end.

use std::sync::LazyLock;

use regex::Regex;

const JAVA_CHECK: &str = "static void judgedCheck(boolean holds) { if (!holds) throw new AssertionError(); }";
const JAVA_PAIR: &str = "package org.javatuples;
public final class Pair<A, B> implements Comparable<Pair<A, B>> {
    private final A first;
    private final B second;
    public Pair(A first, B second) { this.first = first; this.second = second; }
    public static <A, B> Pair<A, B> with(A first, B second) { return new Pair<>(first, second); }
    public A getValue0() { return first; }
    public B getValue1() { return second; }
    public <C> Pair<C, B> setAt0(C value) { return new Pair<>(value, second); }
    public <C> Pair<A, C> setAt1(C value) { return new Pair<>(first, value); }
    public java.util.List<Object> toList() { return java.util.Arrays.asList(first, second); }
    public boolean equals(Object other) { return other instanceof Pair && toList().equals(((Pair<?, ?>) other).toList()); }
    public int hashCode() { return toList().hashCode(); }
    public String toString() { return toList().toString(); }
    @SuppressWarnings(\"unchecked\")
    public int compareTo(Pair<A, B> other) {
        int order = ((Comparable<A>) first).compareTo(other.first);
        return order != 0 ? order : ((Comparable<B>) second).compareTo(other.second);
    }
}
";
const CSHARP_CHECKS: &str = "static class Judged {
    public static void Check(bool holds) { if (!holds) throw new System.Exception(\"a test has failed\"); }
    public static bool HasContent(this object a, object b) {
        if (a is System.Collections.IDictionary && b is System.Collections.IDictionary) {
            System.Collections.IDictionary left = (System.Collections.IDictionary) a, right = (System.Collections.IDictionary) b;
            foreach (object key in left.Keys) if (!right.Contains(key) || !left[key].HasContent(right[key])) return false;
            return left.Count == right.Count;
        }
        if (a is System.Collections.IList && b is System.Collections.IList) {
            System.Collections.IList left = (System.Collections.IList) a, right = (System.Collections.IList) b;
            for (int at = 0; at < left.Count && at < right.Count; at++) if (!left[at].HasContent(right[at])) return false;
            return left.Count == right.Count;
        }
        return Equals(a, b);
    }
}";
const GO_ASSERT: &str = "type judgedAssert struct{ t *testing.T }
func (judgedAssert) New(t *testing.T) judgedAssert { return judgedAssert{t} }
func (it judgedAssert) Equal(wanted, found interface{}, _ ...interface{}) {
    if !reflect.DeepEqual(wanted, found) { it.t.Fatalf(\"wanted %#v, found %#v\", wanted, found) }
}
var assert judgedAssert";
const LUA_UNIT: &str = "(function()
    local function same(a, b)
        if type(a) ~= 'table' or type(b) ~= 'table' then return a == b end
        for key, value in pairs(a) do if not same(value, rawget(b, key)) then return false end end
        for key in pairs(b) do if rawget(a, key) == nil then return false end end
        return true
    end
    return { assertEquals = function(a, b) if not same(a, b) then error('a test has failed', 2) end end }
end)()";
const PERL_DEEP: &str = "sub eq_deeply {
    my ($x, $y) = @_;
    return !defined $x && !defined $y if !defined $x || !defined $y;
    return 0 if ref $x ne ref $y;
    return @$x == @$y && !grep { !eq_deeply($x->[$_], $y->[$_]) } 0 .. $#$x if ref $x eq 'ARRAY';
    return keys %$x == keys %$y && !grep { !exists $y->{$_} || !eq_deeply($x->{$_}, $y->{$_}) } keys %$x if ref $x eq 'HASH';
    return $x eq $y;
}";
const RUBY_UNIT: &str = "module Test; module Unit; class TestCase
  def assert_equal(wanted, found); raise \"wanted #{wanted.inspect}, found #{found.inspect}\" unless wanted == found; end
end; end; end";
/// The few functions of the crate `rand` that tests use, with a fixed seed.
const RUST_RAND: &str = "mod rand {
    thread_local!(static STATE: std::cell::Cell<u64> = std::cell::Cell::new(1));
    pub struct ThreadRng;
    pub fn thread_rng() -> ThreadRng { ThreadRng }
    pub fn random<T: TryFrom<u64>>() -> T { ThreadRng.gen() }
    fn next() -> u64 { STATE.with(|it| { it.set(it.get().wrapping_mul(6364136223846793005).wrapping_add(1)); it.get() >> 34 }) }
    impl ThreadRng {
        pub fn gen<T: TryFrom<u64>>(&mut self) -> T { T::try_from(next()).or(T::try_from(next() % 128)).ok().unwrap() }
        pub fn gen_range<T: TryFrom<i64> + TryInto<i64>>(&mut self, low: T, high: T) -> T {
            let (low, high): (i64, i64) = (low.try_into().ok().unwrap(), high.try_into().ok().unwrap());
            T::try_from(low + next() as i64 % (high - low)).ok().unwrap()
        }
    }
}";

pub struct Epilogue {
    pub text: String,
    /// How many braces the text expects to be open before it.
    pub depth: usize,
    /// More files that the program needs.
    pub files: Vec<(&'static str, &'static str)>,
}

pub fn with_proof(syntax: &str, tests: &str, proof: &str) -> Result<Epilogue, String> {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        [
            r"(?m-u)^func (Test\w*)\(",
            r"(?-u)#\[test\]\s*fn (\w+)",
            r"(?m-u)^(?:const|let|var|function) (test\w*)(?: = (?:function ?)?)?\(\)",
        ]
        .map(|pattern| Regex::new(pattern).expect("it is valid"))
    });
    let [go_test, rust_test, js_test] = &*PATTERNS;
    let found = |pattern: &Regex| Vec::from_iter(pattern.captures_iter(tests).map(|it| it[1].to_owned()));
    // MultiPL-E's tests start by closing the candidate's function.
    let (closes, tests) = tests.trim_start().strip_prefix('}').map_or((false, tests), |rest| (true, rest));
    let depth = usize::from(closes && ["csharp", "java", "scala"].contains(&syntax));
    let at_end_of_main = |tests: &str, statement: &str, closers: usize| {
        let position = tests.rmatch_indices('}').nth(closers - 1).ok_or("its tests have no main function")?.0;
        Ok::<_, String>(format!("{}\n{statement}\n{}", &tests[..position], &tests[position..]))
    };
    let text = match syntax {
        "cpp" => {
            let main = tests.trim_end().strip_suffix('}').and_then(|it| it.trim_end().strip_suffix("return 0;"));
            let tests = main.map_or(tests.to_owned(), |main| format!("{main};}}"));
            let tests = at_end_of_main(&tests, &format!("puts(\"{proof}\");"), 1)?;
            format!("#undef NDEBUG\n#undef assert\n#include <assert.h>\n#include <stdio.h>\n{tests}")
        }
        "java" => {
            // Java checks an `assert` only if it is started with a flag.
            let tests = at_end_of_main(
                &tests.replace("assert(", "judgedCheck("),
                &format!("System.out.println(\"{proof}\");"),
                2,
            )?;
            at_end_of_main(&tests, JAVA_CHECK, 1)?
        }
        "csharp" => {
            let tests = tests.replace("Debug.Assert(", "Judged.Check(").replace(".Equals(", ".HasContent(");
            at_end_of_main(&tests, &format!("System.Console.WriteLine(\"{proof}\");"), 2)? + CSHARP_CHECKS
        }
        "scala" => at_end_of_main(tests, &format!("println(\"{proof}\")"), 2)?,
        "d" => {
            let tests = tests.replace("void main(){}", "").replacen("unittest", "void main()", 1);
            at_end_of_main(&tests, &format!("import std.stdio : writeln; writeln(\"{proof}\");"), 1)?
        }
        "rust" if tests.trim().starts_with("/*") && tests.trim().ends_with("*/") => {
            return Err("its tests are commented out, so they would not be run".into());
        }
        "rust" if tests.contains("#[test]") => {
            let calls: String = found(rust_test).iter().map(|name| format!("tests::{name}(); ")).collect();
            let tests = rust_test.replace_all(tests, "pub fn $1").replace("#[cfg(test)]", "");
            let rand = if tests.contains("rand::") { RUST_RAND } else { "" };
            format!("{tests}\n{rand}\nfn main() {{ {calls}println!(\"{proof}\"); }}")
        }
        "rust" => at_end_of_main(tests, &format!("; println!(\"{proof}\");"), 1)?,
        "go" if !found(go_test).is_empty() => {
            let calls: String = found(go_test).iter().map(|name| format!("{name}(t); ")).collect();
            let all = format!("func(t *testing.T) {{ {calls}if !t.Failed() {{ fmt.Println(\"{proof}\") }} }}");
            let main = format!(
                "testing.Main(func(string, string) (bool, error) {{ return true, nil }}, []testing.InternalTest{{{{\"All\", {all}}}}}, nil, nil)"
            );
            format!("{tests}\n{}\nfunc main() {{ {main} }}", if tests.contains("assert.") { GO_ASSERT } else { "" })
        }
        "javascript" | "typescript" => {
            let uncalled = found(js_test)
                .into_iter()
                .filter(|name| !tests.replace(&format!("function {name}("), "").contains(&format!("{name}()")));
            let calls: String = uncalled.map(|name| format!("{name}();")).collect();
            let check = "console.assert = (holds) => { if (!holds) throw new Error('a test has failed'); };";
            // The block keeps the tests' names apart from the candidate's.
            format!(
                ";{{ {check}\n{}\n;{calls} console.log('{proof}'); }}",
                tests.replace("declare var require: any;", "")
            )
        }
        "lua" => {
            let tests =
                tests.replace("require('luaunit')", LUA_UNIT).replace("os.exit(lu.LuaUnit.run())", "test_humaneval()");
            format!("{tests}\nprint('{proof}')")
        }
        "perl" => format!("{}\nprint '{proof}';", tests.replace("use Test::Deep;", PERL_DEEP)),
        "ruby" if tests.contains("class TestHumanEval") => format!(
            "{}\nTestHumanEval.instance_methods(false).each {{ |name| TestHumanEval.new.send(name) }}\nputs '{proof}'",
            tests.replace("require 'test/unit'", RUBY_UNIT)
        ),
        "php" => format!("{tests}\necho '{proof}';"),
        "r" => format!("{tests}\ncat('{proof}')"),
        "bash" => format!("{tests}\n[ $? = 0 ] && echo {proof}"),
        "go" | "ruby" => return Err("its tests are not in the form of MultiPL-E or HumanEval-X".into()),
        other => return Err(format!("its tests are in {other}, in which tests cannot be joined to a sample")),
    };
    let files = Vec::from_iter((syntax == "java" && closes).then_some(("org/javatuples/Pair.java", JAVA_PAIR)));
    Ok(Epilogue { text, depth, files })
}
