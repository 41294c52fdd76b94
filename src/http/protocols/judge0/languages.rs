//! Judge0's language ids, and the daemon's languages that they stand for.

use std::collections::BTreeSet;
use std::time::Duration;

use axum::response::Response;
use axum::{Extension, Json};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::task::{block_in_place, spawn_blocking};

use crate::api::{Code, Fault};
use crate::http::extract::PathParameter;
use crate::http::protocols::patience::reply_patiently;
use crate::http::protocols::snippet::{find_each, version_number};
use crate::model::{Step, extension};
use crate::service::{AvailableLanguage, Caller};

/// Each row has Judge0's ids, its name, the daemon's languages in order of preference, and the name of the source. In a name,
/// `{}` stands for the number of the real version, and `{version}` for all of it. The ids above 89 are those of Judge0's
/// hosted service.
const LANGUAGES: &[(&[u32], &str, &str, &str)] = &[
    (&[43], "Plain Text", "text", "text.txt"),
    (&[44], "Executable", "executable", "a.out"),
    (&[46], "Bash ({})", "bash", "script.sh"),
    (&[48, 49, 50, 103], "C (GCC {})", "c", "main.c"),
    (&[51], "C# ({version})", "mono csharp", "Main.cs"),
    (&[52, 53, 54], "C++ (GCC {})", "cpp14 cpp17 cpp", "main.cpp"),
    (&[105], "C++ (GCC {})", "cpp17 cpp", "main.cpp"),
    (&[56], "D (GDC {})", "d", "main.d"),
    (&[59], "Fortran (GFortran {})", "fortran", "main.f90"),
    (&[60, 95, 106, 107], "Go ({})", "go", "main.go"),
    (&[61], "Haskell (GHC {})", "haskell", "main.hs"),
    (&[62, 91], "Java (OpenJDK {})", "java", "Main.java"),
    (&[63, 93, 97, 102], "JavaScript (Node.js {})", "javascript", "script.js"),
    (&[64], "Lua ({})", "lua", "script.lua"),
    (&[65], "OCaml ({})", "ocaml", "main.ml"),
    (&[67], "Pascal (FPC {})", "pascal", "main.pas"),
    (&[68, 98], "PHP ({})", "php", "script.php"),
    (&[70], "Python ({})", "python2", "script.py"),
    (&[71, 92, 100, 109, 113], "Python ({})", "python", "script.py"),
    (&[72], "Ruby ({})", "ruby", "script.rb"),
    (&[73, 108], "Rust ({})", "rust", "main.rs"),
    (&[74, 94, 101], "TypeScript ({})", "typescript", "script.ts"),
    (&[75, 104, 110], "C (Clang {})", "c-clang", "main.c"),
    (&[76], "C++ (Clang {})", "cpp-clang", "main.cpp"),
    (&[78, 111], "Kotlin ({})", "kotlin", "Main.kt"),
    (&[80, 99], "R ({})", "r", "script.r"),
    (&[81], "Scala ({})", "scala", "Main.scala"),
    (&[82], "SQL (SQLite {})", "sql", "script.sql"),
    (&[85], "Perl ({})", "perl", "script.pl"),
    (&[MULTI_FILE], "Multi-file program", "project", "run"),
];
pub const MULTI_FILE: u32 = 89;
/// Judge0 has archived the ids up to this one.
pub const LAST_ARCHIVED: u32 = 42;

pub struct Judge0Language {
    pub id: u32,
    pub name: String,
    pub source_file: String,
    pub own: AvailableLanguage,
}

impl Judge0Language {
    /// Returns `None` unless the daemon can run the language. This blocks.
    pub fn find(caller: &Caller, id: u32) -> Option<Self> {
        let row = LANGUAGES.iter().find(|(ids, ..)| ids.contains(&id));
        let own = match caller.config().judge0.languages.get(&id.to_string()) {
            Some(chosen) => caller.available_language([chosen.as_str()])?,
            None => caller.available_language(row?.2.split(' '))?,
        };
        let usual = row.filter(|(.., source)| {
            extension(source).map(str::to_lowercase) == extension(&own.language.source).map(str::to_lowercase)
        });
        let (name, source_file) = match usual {
            Some((_, name, _, source)) => {
                (name.replace("{}", version_number(&own)).replace("{version}", &own.installation.version), *source)
            }
            None => (
                format!("{} ({})", own.language.name.as_ref().unwrap_or(&own.id), version_number(&own)),
                own.language.source.as_str(),
            ),
        };
        Some(Self { id, name, source_file: source_file.to_owned(), own })
    }

    fn all(caller: &Caller) -> Vec<Self> {
        let added = caller.config().judge0.languages.keys().filter_map(|id| id.parse().ok());
        let ids = BTreeSet::from_iter(LANGUAGES.iter().flat_map(|(ids, ..)| ids.iter().copied()).chain(added));
        let mut all = find_each(ids, |id| Self::find(caller, id));
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }
}

pub async fn list(Extension(caller): Extension<Caller>) -> Result<Response, Fault> {
    list_as(caller, |it| json!({"id": it.id, "name": it.name})).await
}

pub async fn list_all(Extension(caller): Extension<Caller>) -> Result<Response, Fault> {
    list_as(caller, |it| json!({"id": it.id, "name": it.name, "is_archived": false})).await
}

/// The first listing after a start has to find every toolchain, and the official client waits only 5 s for a byte.
async fn list_as(caller: Caller, describe: fn(&Judge0Language) -> Value) -> Result<Response, Fault> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());
    let listing = async move {
        let alone = ONE_AT_A_TIME.lock().await;
        let find = move || {
            let _alone = alone;
            Judge0Language::all(&caller).iter().map(describe).collect()
        };
        spawn_blocking(find).await.map_err(|error| Code::Internal.fault(error))
    };
    reply_patiently(listing, Duration::from_secs(1), |fault| json!({"error": fault.to_string()})).await
}

pub async fn show(
    Extension(caller): Extension<Caller>,
    PathParameter(id): PathParameter,
) -> Result<Json<Value>, Fault> {
    let found = block_in_place(|| Judge0Language::find(&caller, id.parse().ok()?));
    let Judge0Language { id, name, source_file, own } = found.ok_or_else(|| Code::NotFound.fault("Not Found"))?;
    let written = |step: &Step| step.command.join(" ");
    let compile = own.language.compile.as_ref().filter(|_| !own.language.interpreted).map(written);
    Ok(Json(json!({
        "id": id, "name": name, "is_archived": false, "source_file": source_file, "compile_cmd": compile,
        "run_cmd": written(&own.language.run),
    })))
}
