//! Zips, links and documents: those from Windows work, and hostile ones are refused.

use std::fs;
use std::io::{Cursor, Write};
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::json;
use walkdir::WalkDir;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::formats::{BANK, edited, outcomes};
use crate::support::{Daemon, Folder, JUDGECTL, Said, assert_has};

/// An entry whose name starts with `@` is a link.
fn zip(entries: &[(impl AsRef<str>, impl AsRef<[u8]>)]) -> Vec<u8> {
    let (mut zip, options) = (ZipWriter::new(Cursor::new(Vec::new())), SimpleFileOptions::default());
    for (name, content) in entries {
        match name.as_ref().strip_prefix('@') {
            Some(link) => zip.add_symlink(link, String::from_utf8_lossy(content.as_ref()), options).unwrap(),
            None => zip.start_file(name.as_ref(), options).map(|()| zip.write_all(content.as_ref()).unwrap()).unwrap(),
        }
    }
    zip.finish().unwrap().into_inner()
}

/// For what a zip writer would not write.
fn patched(mut bytes: Vec<u8>, old: &[u8], new: &[u8]) -> Vec<u8> {
    let places: Vec<_> = memchr::memmem::find_iter(&bytes, old).collect();
    assert!(!places.is_empty());
    places.into_iter().for_each(|at| bytes[at..at + new.len()].copy_from_slice(new));
    bytes
}

/// With 512 MiB of address space, and no daemon to do the work.
#[track_caller]
fn assert_refused(path: &str, cause: &str) {
    let said = Said::by(Command::new("prlimit").args([
        "--as=536870912",
        JUDGECTL,
        "--socket",
        "/nowhere",
        "problem",
        "add",
        "p",
        path,
    ]));
    said.assert_failed(2, cause);
}

#[test]
fn a_bank_zipped_on_windows_gives_the_same_verdicts_and_oracles() {
    let (daemon, mut entries) = (Daemon::start(), Vec::new());
    for file in WalkDir::new(BANK).into_iter().map(Result::unwrap).filter(|entry| entry.file_type().is_file()) {
        let (path, text) =
            (file.path().strip_prefix(BANK).unwrap().to_str().unwrap(), fs::read_to_string(file.path()).unwrap());
        let name = format!("GBK!/{path}");
        if path.contains("/accepted/") || path.contains("output_validator") || path.contains("testdata/") {
            entries.push((format!("{name}.exe").replace('/', "\\"), "MZ".to_owned()));
        }
        entries.push((name.replace('/', "\\"), format!("\u{feff}{}", text.replace('\n', "\r\n"))));
    }
    entries.push(("__MACOSX/._x".into(), String::new()));
    let path = daemon.folder.write("bank.zip", patched(zip(&entries), b"GBK!", b"\xcc\xe2\xbf\xe2"));

    let [clean, zipped] = [BANK, &path].map(|path| daemon.ctl(&["--json", "verify", path, "--cpu", "1s"]).json());
    assert_eq!(outcomes(&zipped), outcomes(&clean));
    let oracles = |all: &serde_json::Value| {
        all["problems"].as_array().unwrap().iter().map(|it| it["oracle"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(oracles(&zipped), oracles(&clean));
    assert_has(&zipped["problems"][3], json!({"path": format!("{path}/题库/divisor"), "findings": [{"kind": "crlf"}]}));
    assert_eq!(daemon.judge(&format!("{path}/题库/hustoj"), &daemon.folder.write("a.sh", "echo 3"), "")["score"], 60.0);
}

#[test]
fn a_bare_zip_of_cases_from_windows_is_read_as_a_clean_one() {
    let daemon = Daemon::start();
    let path = daemon.folder.write("a.zip", zip(&[("sum\\1.in", "\u{feff}2 3\r\n"), ("sum\\1.out", "5\r\n")]));
    let report = daemon.judge(&path, &daemon.folder.write("a.sh", crate::support::bank::RIGHT), "");
    assert_has(&report, json!({"verdict": "AC", "cases": [{"name": "1"}]}));
}

#[test]
fn links_within_a_package_and_zips_within_a_bank_are_followed() {
    let daemon = Daemon::start();
    let inner = zip(&[
        ("p/problem.yaml", ""),
        ("p/data/sample/1.in", ""),
        ("p/data/sample/1.ans", "ok"),
        ("@p/data/secret/again", "../sample"),
        ("@p/data/secret/2.in", "again/1.in"),
        ("@p/data/secret/2.ans", "../sample/1.ans"),
        ("@p/notes.txt", "/etc/passwd"),
    ]);
    let path = daemon.folder.write("bank.zip", zip(&[("p.kpp", inner)]));
    assert_has(&daemon.judge(&path, &daemon.folder.write("a.sh", "echo OK"), ""), json!({"verdict": "AC", "total": 3}));
}

#[test]
fn an_archive_or_link_that_leaves_the_package_is_refused_naming_the_file() {
    let folder = Folder::with(&[("secret", "")]);
    for (name, content, cause) in [
        ("../1.ans", "", "its entry ../1.ans leaves the package"),
        ("a\\..\\..\\1.ans", "", "1.ans leaves the package"),
        ("/tmp/1.ans", "", "its entry /tmp/1.ans leaves the package"),
        ("C:\\1.ans", "", "1.ans leaves the package"),
        ("@1.ans", "../secret", "a.zip/1.ans: it is a link that leaves the package"),
        ("@1.ans", "/etc/passwd", "a.zip/1.ans: it is a link that leaves the package"),
        ("@1.ans", "1.ans", "a.zip/1.ans: it is a link that leads in a circle"),
        ("@more", ".", "a.zip/more: it is a link that leads in a circle"),
        ("./1.in", "", "two entries named"),
    ] {
        assert_refused(&folder.write("a.zip", zip(&[("1.in", ""), (name, content)])), cause);
    }
    for (link, target) in
        [("data/secret/plus/1.ans", folder.join("secret")), ("data/secret/more", folder.path().to_owned())]
    {
        let problem = edited("domjudge", &[]);
        fs::remove_file(problem.join(link)).ok();
        symlink(target, problem.join(link)).unwrap();
        assert_refused(problem.path(), &format!("{link}: it is a link that leaves the package"));
    }
}

#[test]
fn a_link_to_a_file_that_a_contest_shares_is_followed_if_the_contest_is_named() {
    let contest = Folder::with(&[("a/problem.toml", ""), ("a/1.in", ""), ("common/answer", "ok")]);
    symlink("../common/answer", contest.join("a/1.ans")).unwrap();
    assert_refused(&contest.join("a"), &format!("To follow it, name the folder {}", contest.path()));
    assert_eq!(crate::checkers::judge(&Daemon::start(), &contest, "echo ok", "")["verdict"], "AC");
}

#[test]
fn a_zip_that_expands_past_the_limit_is_refused() {
    let (folder, zeros) = (Folder::new(), vec![0; 0x123456]);
    let stating = |count: usize, size: u32| {
        let entries: Vec<_> =
            (1..=count).flat_map(|n| [(format!("{n}.in"), &zeros[..]), (format!("{n}.ans"), &[][..])]).collect();
        folder.write("a.zip", patched(zip(&entries), &0x123456u32.to_le_bytes(), &size.to_le_bytes()))
    };
    assert_refused(&stating(1, (1 << 30) + 1), "its entry 1.in expands past 1 GiB");
    assert_refused(&stating(5, 1 << 30), "with its entry 5.in it expands past 4 GiB");
    assert_refused(&stating(1, 100), "a.zip/1.in");
    let nested = (0..3).fold(zip(&[("1.in", "")]), |inner, _| zip(&[("in.zip", inner)]));
    assert_refused(&folder.write("a.zip", nested), "is a zip in a zip in a zip");

    // Each level of links doubles the files.
    let links = (0..15).flat_map(|n| ["a", "b", "c"].map(|name| (format!("@{n}/{name}"), format!("../{}", n + 1))));
    let entries: Vec<_> = links.chain([("15/1.in".to_owned(), String::new())]).collect();
    assert_refused(&folder.write("a.zip", zip(&entries)), "more than 200000 files, once its links are followed");
}

#[test]
fn runaway_yaml_and_xml_are_refused_naming_the_file() {
    let laughs: String = (1..30).map(|n| format!("k{n}: &k{n} [{}]\n", format!("*k{},", n - 1).repeat(9))).collect();
    let long_aliases = format!("a: &a {}\nb: [{}]", "x".repeat(500_000), "*a,".repeat(90));
    for yaml in [format!("k0: &k0 [ha]\n{laughs}"), long_aliases, "[".repeat(500_000), "a: b\n".repeat(300_000)] {
        assert_refused(edited("guess", &[("problem.yaml", "", &yaml)]).path(), "problem.yaml");
    }
    let entities: String = (1..30).map(|n| format!("<!ENTITY e{n} '{}'>", format!("&e{};", n - 1).repeat(9))).collect();
    let folder = Folder::new();
    for (xml, cause) in [
        (format!("<!DOCTYPE fps [<!ENTITY e0 'ha'>{entities}]><fps>&e29;</fps>"), "a.xml: it declares entities"),
        (
            "<!DOCTYPE fps [<!ENTITY e SYSTEM 'file:///etc/passwd'>]><fps>&e;</fps>".to_owned(),
            "a.xml: it declares entities",
        ),
        (format!("<fps>{}", "<a>".repeat(3_000_000)), "a.xml"),
        (format!("<fps {}/>", (0..300_000).map(|n| format!("a{n}='' ")).collect::<String>()), "a.xml"),
    ] {
        assert_refused(&folder.write("a.xml", xml), cause);
    }
}
