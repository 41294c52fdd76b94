//! Works out each language from its built-in definition, the language that it extends, and the operator's changes.

use std::collections::BTreeMap;

use toml::{Table, Value};

use super::merge;
use crate::model::{Language, Packages, StatedLimits, check_file_name, system_folders};
use crate::rules::phrases;

macro_rules! built_in {
    ($($id:literal),+ $(,)?) => { &[$(($id, include_str!(concat!("../../config/languages/", $id, ".toml")))),+] };
}

const BUILT_IN: &[(&str, &str)] = built_in![
    "bash",
    "c",
    "c-clang",
    "checktestdata",
    "cpp",
    "cpp-clang",
    "cpp11",
    "cpp14",
    "cpp17",
    "cpp23",
    "cpp98",
    "csharp",
    "d",
    "executable",
    "fortran",
    "go",
    "haskell",
    "java",
    "javascript",
    "kotlin",
    "lua",
    "mono",
    "ocaml",
    "pascal",
    "perl",
    "php",
    "project",
    "pyctd",
    "pypy",
    "python",
    "python-sci",
    "python2",
    "r",
    "ruby",
    "rust",
    "scala",
    "script",
    "sql",
    "text",
    "typescript",
];

/// A table with all of these keys is a whole definition, and not a change to the built-in language of the same id.
const NEEDED: [&str; 4] = ["extensions", "source", "requires", "run"];
const NOT_INHERITED: [&str; 5] = ["name", "aliases", "extensions", "fallback", "precedence"];
/// The keys that the value `false` removes.
const REMOVABLE: [&str; 8] =
    ["compile", "cache", "precompiled_header", "function", "driver", "heap", "packages", "selftest"];

/// The tables that are written for one language. The operator's is laid over the built-in one.
#[derive(Default)]
struct Definition {
    built_in: Option<Table>,
    operators: Option<Table>,
}

struct Definitions(BTreeMap<String, Definition>);

/// Returns the languages to offer. The arguments are the values of the keys `builtin_languages` and `languages`.
pub fn resolve(chosen: Option<Value>, changes: Option<Value>) -> Result<BTreeMap<String, Language>, String> {
    let chosen: Option<Vec<String>> = chosen.map(|it| merge::deserialize(it, "builtin_languages")).transpose()?;
    if let Some(id) = chosen.iter().flatten().find(|id| BUILT_IN.iter().all(|(own, _)| own != id)) {
        return Err(format!("builtin_languages: there is no built-in language {id:?}"));
    }
    let definitions = Definitions::new(changes.map(|it| merge::deserialize(it, "languages")).transpose()?)?;
    let mut languages = BTreeMap::new();
    for (id, definition) in &definitions.0 {
        let language = merge::deserialize(definitions.table(id, &[])?.into(), &format!("languages.{id}"));
        let language: Language = language.map_err(|error| match definition.built_in {
            None if !definition.states("extends") && !NEEDED.iter().all(|key| definition.states(key)) => {
                format!("{error}: no built-in language has the id {id:?}, and a new one needs `extends`, or all of {NEEDED:?}")
            }
            _ => error,
        })?;
        // A test checks the built-in definitions, so that each start does not have to compile their patterns.
        if definition.operators.is_some() {
            check_language(&language).map_err(|error| format!("languages.{id}: {error}"))?;
        }
        if let Some(other) = language.fallback.as_ref().filter(|other| !definitions.0.contains_key(*other)) {
            return Err(format!("languages.{id}.fallback: there is no language {other:?}"));
        }
        languages.insert(id.clone(), language);
    }
    if let Some(mut offered) = chosen {
        let is_always_offered =
            |(id, it): &(&String, &Language)| it.helpers_only || definitions.0[*id].built_in.is_none();
        offered.extend(languages.iter().filter(is_always_offered).map(|(id, _)| id.clone()));
        offered.extend(Vec::from_iter(offered.iter().filter_map(|id| languages[id].fallback.clone())));
        languages.retain(|id, _| offered.contains(id));
    }
    settle_claims(&mut languages, &definitions)?;
    Ok(languages)
}

/// Makes sure that each extension and each alias selects one language. What the operator has written wins over what is
/// built in, so that a config keeps working when a release adds a language.
fn settle_claims(languages: &mut BTreeMap<String, Language>, definitions: &Definitions) -> Result<(), String> {
    type Claims = fn(&mut Language) -> &mut Vec<String>;
    let kinds: [(&str, &str, Claims); 2] =
        [("extensions", "extension", |it| &mut it.extensions), ("aliases", "alias", |it| &mut it.aliases)];
    for (key, kind, claims) in kinds {
        let (stated, built_in): (Vec<_>, _) = languages.iter_mut().partition(|(id, _)| definitions.0[*id].states(key));
        let mut owners = BTreeMap::new();
        for (id, language) in stated {
            for claim in claims(language).iter() {
                if let Some(other) = owners.insert(claim.clone(), id) {
                    return Err(format!("the languages {other} and {id} both claim the {kind} {claim:?}"));
                }
            }
        }
        for (_, language) in built_in {
            claims(language).retain(|claim| !owners.contains_key(claim));
        }
    }
    Ok(())
}

impl Definition {
    fn states(&self, key: &str) -> bool {
        self.operators.as_ref().is_some_and(|table| table.contains_key(key))
    }
}

impl Definitions {
    fn new(changes: Option<BTreeMap<String, Table>>) -> Result<Self, String> {
        let mut definitions = BTreeMap::<_, Definition>::new();
        for &(id, text) in BUILT_IN {
            let file: Table = text.parse().map_err(|error| format!("the built-in language {id}: {error}"))?;
            let built_in = ["languages", id].into_iter().try_fold(file, |mut table, key| match table.remove(key)? {
                Value::Table(inner) => Some(inner),
                _ => None,
            });
            definitions.insert(id.to_owned(), Definition { built_in, operators: None });
        }
        for (id, table) in changes.into_iter().flatten() {
            let definition = definitions.entry(id).or_default();
            definition
                .built_in
                .take_if(|_| table.contains_key("extends") || NEEDED.iter().all(|key| table.contains_key(*key)));
            definition.operators = Some(table);
        }
        Ok(Self(definitions))
    }

    /// Returns all the keys of a language. `children` are the languages that are being resolved through this one.
    fn table(&self, id: &str, children: &[&str]) -> Result<Table, String> {
        let Definition { built_in, operators } = &self.0[id];
        let lineage = [children, &[id]].concat();
        let mut table = match operators.iter().chain(built_in).find_map(|table| table.get("extends")?.as_str()) {
            None => Table::new(),
            Some(parent) if !self.0.contains_key(parent) => {
                return Err(format!("languages.{id}.extends: there is no language {parent:?}"));
            }
            Some(parent) if lineage.contains(&parent) => {
                return Err(format!(
                    "languages.{id}.extends: {} extends {parent}, which is a cycle",
                    lineage.join(" extends ")
                ));
            }
            Some(parent) => inherit(parent, self.table(parent, &lineage)?),
        };
        // The operator may have changed the parent, so a built-in variant can remove an item that is no longer there.
        for (layer, is_strict) in [(built_in, false), (operators, true)] {
            // `compiles_on_failure` holds only for the commands that it was written for.
            if is_strict && layer.iter().any(|it| ["compile", "run"].iter().any(|&step| sets_command(it, step))) {
                table.remove("compiles_on_failure");
            }
            apply(&mut table, layer.clone().unwrap_or_default(), is_strict)
                .map_err(|error| format!("languages.{id}.{error}"))?;
        }
        Ok(table)
    }
}

fn sets_command(layer: &Table, step: &str) -> bool {
    layer.get(step).is_some_and(|step| step.get("command").is_some())
}

fn inherit(parent: &str, mut table: Table) -> Table {
    let joined = |keys: [&str; 2]| {
        Vec::from_iter(keys.into_iter().filter_map(|key| table.get(key)?.as_array()).flatten().cloned())
    };
    let lists = [
        ("counts_as", [vec![parent.into()], joined(["aliases", "counts_as"])].concat()),
        ("source_extensions", joined(["extensions", "source_extensions"])),
        ("extensions", Vec::new()),
    ];
    table.retain(|key, _| !NOT_INHERITED.contains(&key));
    table.extend(lists.map(|(key, list)| (key.to_owned(), list.into())));
    table
}

/// Lays `layer` over `base`, and applies its changes to lists. With `is_strict`, an item to remove must be in its list.
fn apply(base: &mut Table, layer: Table, is_strict: bool) -> Result<(), String> {
    let (edits, others): (Vec<_>, _) =
        layer.into_iter().partition(|(_, value)| value.as_table().is_some_and(merge::is_edit));
    // The edits come last, because the default of `identity` depends on `requires`.
    for (key, value) in others.into_iter().chain(edits) {
        let value = match (base.remove(&key), value) {
            (_, Value::Boolean(false)) if REMOVABLE.contains(&key.as_str()) => continue,
            (old, Value::Table(change)) if merge::is_edit(&change) || matches!(old, Some(Value::Array(_))) => {
                let Value::Array(mut list) = old.unwrap_or_else(|| default_list(base, &key)) else {
                    return Err(format!("{key}: only a list can be added to"));
                };
                let absent = merge::edit(&mut list, change, usize::from(key == "command"))
                    .map_err(|it| format!("{key}: {it}"))?;
                if let Some(item) = absent.first().filter(|_| is_strict) {
                    return Err(format!("{key}.remove: {item} is not in the list"));
                }
                list.into()
            }
            (old, Value::Table(layer)) => {
                let mut table = if let Some(Value::Table(table)) = old { table } else { Table::new() };
                apply(&mut table, layer, is_strict).map_err(|error| format!("{key}.{error}"))?;
                table.into()
            }
            (_, value) => value,
        };
        base.insert(key, value);
    }
    Ok(())
}

/// Returns what a list means if the language does not state it.
fn default_list(table: &Table, key: &str) -> Value {
    let required = table.get("requires").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
    Value::from(match key {
        "mounts" => system_folders(),
        "identity" => required.map(|name| format!("{{{name}}}")).collect(),
        _ => Vec::new(),
    })
}

fn check_language(language: &Language) -> Result<(), String> {
    if language
        .compile
        .iter()
        .chain([&language.run])
        .chain(&language.harness_step())
        .any(|step| step.command.is_empty())
    {
        return Err("a command is empty".into());
    }
    if language.cache.as_ref().is_some_and(|cache| cache.command.is_empty() || language.compile.is_none()) {
        return Err("cache: it needs a command, and the language needs a compile step".into());
    }
    if let Some(Packages::VirtualEnvironment(folder)) = &language.packages
        && !folder.is_absolute()
    {
        return Err(format!(
            "packages: {folder:?} is not the absolute path of a virtual environment; write names as a list"
        ));
    }
    if language.extensions.iter().chain(&language.keep_extensions).any(|it| it.is_empty() || it.contains('.')) {
        return Err("write each extension without its dot, like \"py\"".into());
    }
    if language.heap.as_ref().is_some_and(|heap| !(1..=100).contains(&heap.percent)) {
        return Err("the heap needs a percent between 1 and 100".into());
    }
    phrases::check(&language.phrases().heap_full).map_err(|error| format!("heap.full: {error}"))?;
    phrases::check(&language.thread_crash).map_err(|error| format!("thread_crash: {error}"))?;
    if language.uncaught.iter().any(String::is_empty) {
        return Err("a phrase in `uncaught` is empty".into());
    }
    if let Some(header) = language.precompiled_header.as_ref().filter(|header| !header.name.is_empty()) {
        let checked = header.name.split('/').chain([header.output.as_str()]).try_for_each(check_file_name);
        checked.map_err(|error| format!("precompiled_header: {error}"))?;
    }
    StatedLimits { pids: language.pids, ..StatedLimits::default() }.resolve()?;
    check_file_name(&language.source)
}

#[cfg(test)]
mod tests {
    use super::super::Config;
    use super::*;
    use crate::model::{Digest, Program};

    fn languages(text: &str) -> BTreeMap<String, Language> {
        Config::layered(&[text]).unwrap().languages
    }

    #[test]
    fn each_file_defines_one_valid_language_with_a_name_and_a_selftest() {
        let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/config/languages")).unwrap();
        let mut ids: Vec<_> =
            files.map(|file| file.unwrap().path().file_stem().unwrap().display().to_string()).collect();
        ids.sort();
        assert_eq!(Vec::from_iter(languages("").into_keys()), ids);
        let mut claims = std::collections::HashSet::new();
        for (id, language) in languages("") {
            assert!(language.extensions.iter().all(|it| claims.insert(format!(".{it}"))), "{id}");
            assert!(language.aliases.iter().chain([&id]).all(|it| claims.insert(it.clone())), "{id}");
            assert_eq!(check_language(&language), Ok(()), "{id}");
            assert!(language.name.is_some() && (language.selftest.is_some() || language.helpers_only), "{id}");
        }
    }

    #[test]
    fn a_file_changes_single_keys_of_a_language_and_of_its_variants() {
        let found = languages("\u{feff}[languages.java]\r\npids = 99\r\n[languages.cpp]\r\npids = 7");
        assert_eq!((found["java"].pids, found["java"].keep_name, found["cpp17"].pids), (Some(99), true, Some(7)));
    }

    #[test]
    fn a_variant_inherits_all_but_what_selects_its_parent_and_edits_its_lists() {
        let found = languages(
            "languages.a = { extensions = ['a'], aliases = ['aa'], source = 'a', requires = ['x'], run.command = ['1', '2', '3'] }
             languages.b = { extends = 'a', run.command = { remove = ['2'], prepend = ['p'], append = ['z'] } }
             languages.c2 = { extends = 'b', identity.append = ['/i'], run.mounts.append = ['/m'] }
             languages.python = { function = false, packages = '/venv' }",
        );
        let Language { extensions, aliases, counts_as, identity, run, .. } = &found["c2"];
        assert!(extensions.is_empty() && aliases.is_empty());
        assert_eq!([counts_as, identity, &run.command].map(|list| list.join(" ")), ["b a aa", "{x} /i", "1 p 3 z"]);
        assert_eq!(run.mounts, [system_folders(), vec!["/m".to_owned()]].concat());
        assert!(found["c2"].reads("x.a") && found["cpp17"].reads("x.cc") && !found["kotlin"].reads("x.java"));
        assert!(found["python-sci"].packages.is_some() && found["python2"].packages.is_none());
        assert!(found["python-sci"].function.is_none() && found["pypy"].function.is_some());
    }

    #[test]
    fn the_operators_own_language_replaces_a_built_in_one_and_takes_its_extensions() {
        let whole = "source = 'a', requires = [], run.command = ['/a']";
        let found = languages(&format!(
            "languages = {{ ruby = {{ extensions = ['rb'], {whole} }}, sh = {{ extensions = ['sh'], {whole} }} }}"
        ));
        assert_eq!((&found["ruby"].locate, &found["ruby"].compile), (&None, &None));
        assert_eq!(found["bash"].extensions, ["bash"]);
        assert_eq!(languages("languages.javascript.extensions.append = ['ts']")["typescript"].extensions, [""; 0]);
    }

    #[test]
    fn only_the_chosen_built_in_languages_are_offered() {
        let found = languages(
            "builtin_languages = ['cpp17', 'csharp']\nlanguages.own.extends = 'python'\nlanguages.go.pids = 9",
        );
        assert_eq!(
            Vec::from_iter(found.iter().filter(|(id, it)| !it.helpers_only || *id == "script").map(|(id, _)| id)),
            ["cpp17", "csharp", "mono", "own", "script"]
        );
    }

    #[test]
    fn scripts_and_data_beside_a_program_do_not_change_its_language() {
        let config = Config::layered(&[]).unwrap();
        for (files, id) in [
            ("check.cpp check.d build.sh gen.rb", Some("cpp")),
            ("main.js types.d.ts", Some("javascript")),
            ("main.kt run.sh schema.sql", Some("kotlin")),
            ("a.c b.py", None),
        ] {
            let files = files.split(' ').map(|file| (file.to_owned(), Digest::of(b""))).collect();
            assert_eq!(config.language_of(&Program { files, ..Program::default() }).ok().map(|it| it.0.as_str()), id);
        }
    }

    #[test]
    fn a_bad_definition_is_refused_with_its_key() {
        for (text, message) in [
            ("languages.a.extends = 'none'", "languages.a.extends: there is no language \"none\""),
            ("languages.a.extends = 'b'\nlanguages.b.extends = 'a'", "a extends b extends a, which is a cycle"),
            ("languages.c.compile.command.remove = ['-O3']", "languages.c.compile.command.remove: \"-O3\" is not in"),
            ("languages.c.identity = { append = [], add = [] }", "languages.c.identity: unknown field `add`"),
            ("languages.c.source.append = ['x']", "languages.c.source: only a list"),
            ("languages.c.fallback = 'none'", "languages.c.fallback: there is no language"),
            ("languages.c.aliases = ['x']\nlanguages.d.aliases = ['x']", "c and d both claim the alias"),
            ("languages.c.compile.command.append = '-Wall'", "languages.c.compile.command: `append` needs a list"),
            ("languages.c.compile.command.apend = ['-Wall']", "unknown field `apend`"),
            ("languages.pyhton.pids = 9", "no built-in language has the id \"pyhton\""),
            ("languages.python.packages = 'numpy'", "write names as a list"),
            ("languages.python.packages = 1", "languages.python.packages: expected a list"),
            ("builtin_languages = ['c++']", "there is no built-in language \"c++\""),
            ("languages = 1", "languages: invalid type"),
        ] {
            let error = Config::layered(&[text]).unwrap_err();
            assert!(error.contains(message), "{error}");
        }
    }
}
