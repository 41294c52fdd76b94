//! Variants of languages, fallbacks, compilers' caches, and the list of languages.

use std::fs;

use serde_json::json;

use crate::support::{Daemon, Folder, Setup, assert_has, entries};

const PRINTS_ITS_STANDARD: &str = "#include <bits/stdc++.h>\nint main() { std::cout << __cplusplus / 100 << '\\n'; }";

fn files_named(daemon: &Daemon, name: &str) -> usize {
    entries(daemon.state().join("judged.builds"))
        .iter()
        .filter(|build| build.join("program").join(name).exists())
        .count()
}

#[test]
fn each_standard_of_cpp_has_its_own_precompiled_header() {
    let (daemon, problem) = (Daemon::with_config("builtin_languages = ['cpp11', 'cpp98']"), Folder::new());
    problem.write("1.in", "");
    for (id, year, headers) in [("cpp98", "1997", 1), ("cpp11", "2011", 2), ("cpp98", "1997", 2)] {
        problem.write("1.ans", year);
        let report =
            daemon.judge(problem.path(), &problem.write("a.cpp", PRINTS_ITS_STANDARD), &format!("--lang {id}"));
        assert_has(&report, json!({"verdict": "AC", "language": id}));
        assert_eq!(files_named(&daemon, "header.h"), headers);
    }
}

#[test]
fn a_polygon_package_gets_the_standard_that_it_declares() {
    let manifest = r#"<problem><judging><testset name="tests"><time-limit>9000</time-limit><memory-limit>268435456</memory-limit>
        <test-count>1</test-count><input-path-pattern>tests/%02d</input-path-pattern><answer-path-pattern>tests/%02d.a</answer-path-pattern>
        <tests><test method="manual"/></tests></testset></judging><assets><solutions>
        <solution tag="main"><source path="old.cpp" type="cpp.g++17"/></solution>
        <solution tag="wrong-answer"><source path="new.cpp" type="cpp.gcc13-64-winlibs-g++20"/></solution>
        </solutions></assets></problem>"#;
    let source = "#include <cstdio>\nint main() { std::printf(\"%ld\\n\", __cplusplus); }";
    let files = [
        ("problem.xml", manifest),
        ("tests/01", "\n"),
        ("tests/01.a", "201703\n"),
        ("old.cpp", source),
        ("new.cpp", source),
    ];
    let said = Daemon::start().ctl(&["verify", Folder::with(&files).path()]);
    assert!(said.status == 0 && !said.stdout.contains("skipped"), "{said:#?}");
}

#[test]
fn what_a_problem_says_about_a_language_holds_for_its_aliases_and_variants() {
    let daemon = Daemon::with_config(
        "languages.python.aliases = ['snake']
         languages.variant.extends = 'python'
         languages.cousin = { extends = 'python', counts_as = [] }",
    );
    for name in ["python", "snake"] {
        let problem = Folder::wanting_ok(1);
        let settings = format!(
            "[judging]\nlanguages = ['{name}']\n[judging.builds.{name}]\nappend = 'print(word)'\n[factors.{name}]\ntime = 3\n"
        );
        problem.write("problem.toml", settings);
        let judge = |id| {
            daemon
                .ctl(&["--json", "run", problem.path(), &problem.write("a.txt", "word = 'ok'\n"), "--lang", id])
                .json()
        };
        for (given, id) in [("python", "python"), ("snake", "python"), ("variant", "variant")] {
            assert_has(&judge(given), json!({"verdict": "AC", "language": id, "limits": {"cpu_ms": 6000.0}}));
        }
        assert!(judge("cousin")["detail"].as_str().unwrap().contains(name));
    }
}

#[test]
fn a_fallback_stands_in_for_a_missing_toolchain() {
    let daemon = Daemon::with_config(
        "languages.first = { extends = 'c', requires = ['absent'], fallback = 'python' }
         languages.second = { extends = 'c', requires = ['absent'], fallback = 'third' }
         languages.third = { extends = 'c', requires = ['absent-too'] }",
    );
    assert_has(&daemon.judge_text("a.c", "print('ok')", "--lang first"), json!({"verdict": "AC", "language": "first"}));
    let detail = daemon.judge_text("a.c", "", "--lang second")["detail"].to_string();
    assert!(detail.contains("absent is not installed") && detail.contains("absent-too is not installed"), "{detail}");
}

/// The compile appends what it can read of the cache to the program, and then tries to change the cache.
fn with_cache(prepare: &str) -> Daemon {
    Daemon::with_config(format!(
        r#"[languages.cached]
        extends = "sh"
        extensions = ["cached"]
        compile.command = ["/bin/sh", "-c", 'echo "echo $(cat "${{1:-/none}}/word" || echo slow)" >>"$0"; echo no >"$1/word"; true', "{{source}}", "{{cache}}"]
        cache.command = ["/bin/sh", "-c", {prepare:?}]"#
    ))
}

#[test]
fn a_compilers_cache_is_prepared_once_and_no_compile_can_change_it() {
    let (mut daemon, folder) = (with_cache("date +%s%N >word"), Folder::new());
    let word =
        |daemon: &Daemon, number| daemon.ctl(&["exec", &folder.write("a.cached", format!("# {number}\n"))]).stdout;
    let first = word(&daemon, 1);
    assert_eq!(first.trim().len(), 19, "{first}");
    daemon.restart();
    assert_eq!([word(&daemon, 2), word(&daemon, 3)], [first.as_str(); 2]);
    assert_eq!(files_named(&daemon, "word"), 1);

    let cache = entries(daemon.state().join("judged.builds"))
        .into_iter()
        .map(|it| it.join("program/word"))
        .find(|it| it.exists());
    fs::write(cache.unwrap(), "damaged\n").unwrap();
    let fresh = word(&daemon, 4);
    assert!(fresh != first && fresh.len() == first.len(), "{fresh}");
}

#[test]
fn a_cache_that_cannot_be_prepared_costs_one_try_and_no_verdict() {
    let (daemon, folder) = (with_cache("exit 3"), Folder::new());
    for number in 0..2 {
        assert_eq!(daemon.ctl(&["exec", &folder.write("a.cached", format!("# {number}\n"))]).stdout, "slow\n");
    }
    assert_eq!(daemon.log().matches("going on without a cache").count(), 1, "{}", daemon.log());
}

#[test]
fn the_list_has_each_languages_version_or_what_to_install() {
    let config = "builtin_languages = ['c', 'ruby']\nlanguages.ruby.requires = ['absent']".to_owned();
    let daemon = Setup { config, all_languages: true, ..Setup::default() }.start();
    let listed = daemon.ctl(&["--json", "languages"]).json();
    let c = json!({"id": "c", "name": "C17 (GCC)", "extensions": ["c"], "available": true, "missing": null, "debian_packages": []});
    let ruby = json!({"id": "ruby", "version": null, "available": false, "debian_packages": ["ruby"]});
    let (helpers, others): (Vec<_>, Vec<_>) =
        listed["languages"].as_array().unwrap().iter().partition(|it| it["helpers_only"] == true);
    assert_has(&json!(others), json!([c, ruby]));
    assert!(helpers.iter().any(|it| it["id"] == "script"), "{listed}");
    assert_eq!(listed, daemon.http("GET /v1/languages", "").json());
    let report = daemon.judge_text("a.c", "int main(void) {}", "");
    assert_eq!(listed["languages"][0]["version"], report["toolchain"]["version"]);
    let shown = daemon.ctl(&["languages"]).stdout;
    assert!(shown.contains("absent is not installed") && shown.contains("on Debian, install ruby"), "{shown}");
}

#[test]
fn the_doctor_shows_a_long_failure_in_a_few_lines() {
    let errors: String = (0..500).map(|number| format!("int a{number} = nowhere{number};\n")).collect();
    let daemon = Daemon::with_config(format!("builtin_languages = ['c']\nlanguages.c.selftest = {errors:?}"));
    let found = daemon.ctl(&["--json", "doctor"]).json();
    let detail =
        found["languages"].as_array().unwrap().iter().find(|it| it["name"] == "c").unwrap()["detail"].as_str().unwrap();
    assert!(detail.contains("nowhere0") && detail.lines().count() == 5 && detail.ends_with("more lines)"), "{detail}");
}
