use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::model::Function;

fn signature(settings: &str) -> Signature {
    toml::from_str::<Function>(settings).unwrap().signature().unwrap().unwrap()
}

fn echo(kind: &str, more: &str) -> Signature {
    signature(&format!("signature = 'f(a: {kind}) -> {kind}'\n{more}"))
}

/// Judges a function that returns its argument, whose driver writes what it has read.
fn judge(signature: &Signature, result: &str, answer: &str, comparison: Comparison) -> Option<String> {
    let call = Call::parse(signature, result.as_bytes()).unwrap();
    let result = call.result(format!("{}end", call.driver_input).as_bytes()).unwrap();
    call.mismatch(&result, &call.answer(answer.as_bytes()).unwrap(), &comparison).map(|it| it.place)
}

#[test]
fn results_match_by_their_type_and_the_order_that_the_problem_asks_for() {
    for (kind, order, result, answer, is_match) in [
        ("long", "fixed", "9007199254740993", "9007199254740992", false),
        ("float", "fixed", "0.333333", "0.33333", true),
        ("float", "fixed", "0.3334", "0.33333", false),
        ("float", "fixed", "2", "2.00000", true),
        ("float", "fixed", "1000000.5", "1000000", true),
        ("int[]", "fixed", "[1,2]", "[2,1]", false),
        ("int[]", "any", "[1,2]", "[2,1]", true),
        ("int[]", "any", "[1,1,2]", "[2,2,1]", false),
        ("int[]", "any", "[1]", "[1,1]", false),
        ("int[][]", "any", "[[1,2],[]]", "[[],[1,2]]", true),
        ("int[][]", "any", "[[1,2],[]]", "[[],[2,1]]", false),
        ("str[][]", "any_nested", r#"[["b","a"],["c"]]"#, r#"[["c"],["a","b"]]"#, true),
        ("float[][]", "any", "[[1.000001,5],[1,7]]", "[[1,5],[1.000001,7]]", true),
        ("TreeNode", "fixed", "[1,null,2,null,null]", "[1,null,2]", true),
        ("TreeNode", "fixed", "[1,2,3]", "[1,3,2]", false),
        ("TreeNode[]", "any_nested", "[[1,2,3],[]]", "[null,[1,2,3]]", true),
        ("TreeNode[]", "any_nested", "[[1,2,3]]", "[[1,3,2]]", false),
        ("ListNode", "fixed", "[]", "null", true),
    ] {
        let place = judge(&echo(kind, &format!("order = '{order}'")), result, answer, Comparison::default());
        assert_eq!(place.is_none(), is_match, "{kind} {order} {result} {answer}");
    }
    let place = judge(&echo("int[][]", ""), "[[1],[2,3]]", "[[1],[2,4]]", Comparison::default());
    assert_eq!(place.unwrap(), "the result differs first at [1][1]");
    let wide = Comparison { absolute_tolerance: Some(0.01), ..Comparison::default() };
    assert!(judge(&echo("float", ""), "1.01", "1", wide).is_none());
    assert!(judge(&echo("float", ""), "1000000.5", "1000000", wide).is_some());
}

#[test]
fn a_case_that_does_not_fit_the_signature_is_refused_with_its_cause() {
    let class = signature("signature = 'C(n: int)'\nmethods = ['get() -> int', 'put(x: int)']");
    for (signature, input, answer, words) in [
        (&echo("int", ""), "2147483648", "1", "the argument a: 2147483648 is not an int of 32 bits"),
        (&echo("int", ""), "1\n2", "1", "the number of arguments is 2, but f takes 1"),
        (&echo("int", ""), "a = 1", "1", "not JSON"),
        (&echo("int", ""), "1", "", "answer does not fit the signature: it is not one JSON value"),
        (&echo("char", ""), "\"é\"", "\"a\"", "one ASCII character"),
        (&echo("TreeNode", ""), "[1,null,null,2]", "[]", "has no parent"),
        (&class, r#"["get"] [[]]"#, "", "the constructor C"),
        (&class, r#"["C","pop"] [[1],[]]"#, "", "call 2: there is no method \"pop\""),
        (&class, r#"["C","put"] [[1],[2]]"#, "[null,2]", "call 2 returns nothing"),
        (&class, r#"["C","get"] [[1],[]]"#, "[null]", "not a list of 2 results"),
    ] {
        let error = check_case(signature, input.as_bytes(), Some(answer.as_bytes())).unwrap_err();
        assert!(error.contains(words), "{input}: {error}");
    }
}

#[test]
fn a_tree_of_any_depth_needs_no_stack() {
    let levels = format!("[1{}]", ",null,1".repeat(200_000));
    assert_eq!(judge(&echo("TreeNode", ""), &levels, &levels, Comparison::default()), None);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn values_are_read_back_as_they_were_written(
        texts: Vec<Vec<String>>, longs: Vec<i64>, floats: Vec<f64>, nodes: Vec<Option<i32>>,
    ) {
        let floats: Vec<_> = floats.into_iter().filter(|it| it.is_finite()).collect();
        // A tree has one more place for a node than it has nodes, and its form ends with a node.
        let mut places = 1;
        let mut tree: Vec<_> = nodes.into_iter().take_while(|it| places > 0 && { places += it.map_or(-1, |_| 1); true }).collect();
        while tree.pop_if(|it| it.is_none()).is_some() {}
        for (kind, value) in [("str[][]", json!(texts)), ("long[]", json!(longs)), ("float[]", json!(floats)), ("TreeNode", json!(tree))] {
            let signature = echo(kind, "");
            let call = Call::parse(&signature, value.to_string().as_bytes()).unwrap();
            prop_assert_eq!(call.result(format!("{}end", call.driver_input).as_bytes()), Ok(value));
        }
    }

    #[test]
    fn no_output_makes_the_reader_panic_or_pass_without_its_end(output in "([0-9n!x-]{1,3}|99999999999| |end){0,12}") {
        for kind in ["TreeNode[]", "str[][]", "ListNode", "char"] {
            let signature = echo(kind, "");
            let call = Call { signature: &signature, methods: Vec::new(), driver_input: String::new() };
            prop_assert!(call.result(output.as_bytes()).is_err() || output.trim_end().ends_with("end"));
        }
    }
}
