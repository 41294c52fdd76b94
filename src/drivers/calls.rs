//! Writes the body of a driver's `main`, for the languages in which a call is checked when it is compiled.

use super::types::{go_method, rust_function, type_name};
use crate::model::{Callable, Driver, Signature, Type};

/// What one language's statements look like. `{name}`, `{type}` and `{value}` are placeholders.
struct Statements {
    read: &'static str,
    keep: &'static str,
    write: &'static str,
    /// The start of the loop over a class's calls, the start and the end of one method's branch, and the loop's end.
    each_call: [&'static str; 4],
}

const CPP: Statements = Statements {
    read: "{type} {name} = judged_driver.take<{type}>();",
    keep: "{type} {name} = {value};",
    write: "judged_driver.put({name});",
    each_call: [
        "for (JudgedLong judged_left = judged_driver.number(); judged_left > 0; judged_left--) switch (judged_driver.number()) {",
        "case {value}: {",
        "break; }",
        "}",
    ],
};
const GO: Statements = Statements {
    read: "var {name} {type}; judgedRead(&{name})",
    keep: "var {name} {type} = {value}",
    write: "judgedWrite({name})",
    each_call: [
        "for judgedLeft := judgedNumber(judgedToken()); judgedLeft > 0; judgedLeft-- { switch judgedNumber(judgedToken()) {",
        "case {value}:",
        "",
        "}}",
    ],
};
const RUST: Statements = Statements {
    read: "let mut {name}: {type} = Value::read(input);",
    keep: "let {name}: {type} = {value};",
    write: "Value::write(&{name}, output);",
    each_call: ["for _ in 0..usize::read(input) { match usize::read(input) {", "{value} => {", "}", "_ => {} } }"],
};

pub fn of(driver: Driver, signature: &Signature) -> String {
    let syntax = match driver {
        Driver::Cpp => CPP,
        Driver::Go => GO,
        Driver::Rust => RUST,
        Driver::Python | Driver::Java | Driver::JavaScript | Driver::TypeScript => return String::new(),
    };
    let mut body = DriverBody { driver, syntax, lines: Vec::new() };
    let Signature { entry, methods, result_in, .. } = signature;
    let name = &entry.name;
    if !signature.is_class() {
        let function = match driver {
            Driver::Cpp => format!("(new Solution())->{name}"),
            Driver::Rust => format!("crate::Solution::{}", rust_function(name)),
            _ => name.clone(),
        };
        body.call(&function, entry, *result_in);
        return body.lines.join("\n");
    }
    let (arguments, [start, branch, branch_end, end]) = (body.read_arguments(entry, None), body.syntax.each_call);
    body.lines.push(match driver {
        Driver::Cpp => format!("auto &judged_object = *new {name}({arguments});"),
        Driver::Rust => format!("let mut judged_object = crate::{name}::new({arguments});"),
        _ => format!("judged_object := Constructor({arguments})"),
    });
    body.lines.push(start.to_owned());
    for (number, method) in methods.iter().enumerate() {
        let name = match driver {
            Driver::Rust => rust_function(&method.name),
            Driver::Go => go_method(&method.name),
            _ => method.name.clone(),
        };
        body.lines.push(branch.replace("{value}", &number.to_string()));
        body.call(&format!("judged_object.{name}"), method, None);
        body.lines.push(branch_end.to_owned());
    }
    body.lines.push(end.to_owned());
    body.lines.join("\n")
}

struct DriverBody {
    driver: Driver,
    syntax: Statements,
    lines: Vec<String>,
}

impl DriverBody {
    fn add(&mut self, statement: &str, name: &str, kind: &Type, value: &str) {
        let mut kind = type_name(self.driver, kind);
        if self.driver == Driver::Cpp {
            // A candidate may have `#define int long long`.
            kind = kind.replace("long long", "JudgedLong").replace("int", "JudgedInt").replace("double", "JudgedFloat");
        }
        self.lines.push(statement.replace("{name}", name).replace("{type}", &kind).replace("{value}", value));
    }

    /// Returns the list of arguments for the call.
    fn read_arguments(&mut self, callable: &Callable, result_in: Option<usize>) -> String {
        let mut arguments = Vec::new();
        for (position, (_, kind)) in callable.parameters.iter().enumerate() {
            let name = format!("judged_argument{position}");
            self.add(self.syntax.read, &name, kind, "");
            let is_borrowed = self.driver == Driver::Rust && result_in == Some(position);
            arguments.push(if is_borrowed { format!("&mut {name}") } else { name });
        }
        arguments.join(", ")
    }

    fn call(&mut self, function: &str, callable: &Callable, result_in: Option<usize>) {
        let call = format!("{function}({})", self.read_arguments(callable, result_in));
        match &callable.returns {
            Some(kind) => {
                self.add(self.syntax.keep, "judged_result", kind, &call);
                self.add(self.syntax.write, "judged_result", kind, "");
            }
            None => self.lines.push(call + ";"),
        }
        if let Some(position) = result_in {
            self.add(self.syntax.write, &format!("judged_argument{position}"), &callable.parameters[position].1, "");
        }
    }
}
