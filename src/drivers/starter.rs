//! Writes the code that a candidate starts from.

use super::types::{go_method, parameter_name, rust_function, type_name};
use crate::model::{Callable, Driver, Signature, Type};

pub fn starter(driver: Driver, signature: &Signature) -> String {
    let Signature { entry, methods, result_in, .. } = signature;
    let (writer, is_class) = (StarterWriter { driver, class: &entry.name }, signature.is_class());
    let members: Vec<_> = match is_class {
        true => [writer.constructor(entry)].into_iter().chain(methods.iter().map(|it| writer.method(it))).collect(),
        false => vec![writer.function(entry, *result_in)],
    };
    let (class, body) = (if is_class { writer.class } else { "Solution" }, members.join("\n"));
    let inner: String = body.lines().map(|line| format!("    {line}").trim_end().to_owned() + "\n").collect();
    let code = match driver {
        Driver::Python => format!("class {class}:\n{inner}"),
        Driver::Cpp => format!("class {class} {{\npublic:\n{inner}}};\n"),
        Driver::Rust if is_class => format!("struct {class} {{}}\n\nimpl {class} {{\n{inner}}}\n"),
        Driver::Rust => format!("impl {class} {{\n{inner}}}\n"),
        Driver::Go if is_class => format!("type {class} struct {{\n}}\n\n{body}"),
        Driver::Go | Driver::JavaScript | Driver::TypeScript if !is_class => body,
        _ => format!("class {class} {{\n{inner}}}\n"),
    };
    let has_trees = driver == Driver::Rust && signature.uses(&Type::TreeNode);
    let imports = if has_trees { "use std::cell::RefCell;\nuse std::rc::Rc;\n\n" } else { "" };
    remarks(driver, signature) + imports + &code
}

/// Returns the comments that say what the judge defines, and what it does with the result.
fn remarks(driver: Driver, signature: &Signature) -> String {
    let mut remarks = Vec::new();
    for (kind, links) in [(Type::ListNode, &["next"][..]), (Type::TreeNode, &["left", "right"])] {
        let field = |name: &str, kind: &Type| {
            format!(
                "{}: {}",
                if driver == Driver::Go { go_method(name) } else { name.to_owned() },
                type_name(driver, kind)
            )
        };
        let fields: Vec<_> =
            [field("val", &Type::Int)].into_iter().chain(links.iter().map(|it| field(it, &kind))).collect();
        let new = match driver {
            Driver::Python => format!("{kind}(val)"),
            Driver::Go => format!("&{kind}{{Val: val}}"),
            Driver::Rust => format!("{kind}::new(val)"),
            _ => format!("new {kind}(val)"),
        };
        if signature.uses(&kind) {
            remarks.push(format!(
                "The judge defines {kind}, with the fields {}. Create one with {new}.",
                fields.join(", ")
            ));
        }
    }
    if let Some(position) = signature.result_in {
        let name = parameter_name(driver, &signature.entry.parameters[position].0);
        remarks.push(match signature.entry.returns {
            Some(_) => format!("Leave the result at the start of {name}, and return its length."),
            None => format!("Leave the result in {name}."),
        });
    }
    let mark = if driver == Driver::Python { "#" } else { "//" };
    remarks.iter().map(|remark| format!("{mark} {remark}\n")).collect()
}

struct StarterWriter<'a> {
    driver: Driver,
    class: &'a str,
}

impl StarterWriter<'_> {
    fn function(&self, callable: &Callable, result_in: Option<usize>) -> String {
        let (name, parameters) = (&callable.name, self.parameters(callable, result_in));
        match self.driver {
            Driver::JavaScript => format!("{}var {name} = function({parameters}) {{\n\n}};\n", self.js_doc(callable)),
            Driver::TypeScript => format!("function {}", self.method(callable)),
            Driver::Go => format!("func {name}({parameters}){} {{\n\n}}\n", self.returns(callable)),
            Driver::Rust => {
                format!("pub fn {}({parameters}){} {{\n\n}}\n", rust_function(name), self.returns(callable))
            }
            Driver::Python | Driver::Cpp | Driver::Java => self.method(callable),
        }
    }

    fn constructor(&self, callable: &Callable) -> String {
        let (class, parameters) = (self.class, self.parameters(callable, None));
        let head = match self.driver {
            Driver::Python => return self.method(&Callable { name: "__init__".to_owned(), ..callable.clone() }),
            Driver::Cpp => format!("{class}({parameters})"),
            Driver::Java => format!("public {class}({parameters})"),
            Driver::JavaScript => format!("{}constructor({parameters})", self.js_doc(callable)),
            Driver::TypeScript => format!("constructor({parameters})"),
            Driver::Go => format!("func Constructor({parameters}) {class}"),
            Driver::Rust => format!("fn new({parameters}) -> Self"),
        };
        head + " {\n\n}\n"
    }

    fn method(&self, callable: &Callable) -> String {
        let (name, parameters, returns) = (&callable.name, self.parameters(callable, None), self.returns(callable));
        let after_self = if parameters.is_empty() { String::new() } else { format!(", {parameters}") };
        let head = match self.driver {
            Driver::Python => return format!("def {name}(self{after_self}) -> {returns}:\n    pass\n"),
            Driver::Cpp => format!("{returns} {name}({parameters})"),
            Driver::Java => format!("public {returns} {name}({parameters})"),
            Driver::JavaScript => format!("{}{name}({parameters})", self.js_doc(callable)),
            Driver::TypeScript => format!("{name}({parameters}): {returns}"),
            Driver::Go => format!("func (this *{}) {}({parameters}){returns}", self.class, go_method(name)),
            Driver::Rust => format!("fn {}(&mut self{after_self}){returns}", rust_function(name)),
        };
        head + " {\n\n}\n"
    }

    fn parameters(&self, callable: &Callable, result_in: Option<usize>) -> String {
        let one = |(position, (name, kind)): (usize, &(String, Type))| {
            let (name, written) = (parameter_name(self.driver, name), type_name(self.driver, kind));
            match self.driver {
                Driver::Cpp if matches!(kind, Type::List(_)) => format!("{written}& {name}"),
                Driver::Cpp | Driver::Java => format!("{written} {name}"),
                Driver::JavaScript => name,
                Driver::Go => format!("{name} {written}"),
                Driver::Rust if result_in == Some(position) => format!("{name}: &mut {written}"),
                Driver::Python | Driver::TypeScript | Driver::Rust => format!("{name}: {written}"),
            }
        };
        callable.parameters.iter().enumerate().map(one).collect::<Vec<_>>().join(", ")
    }

    fn returns(&self, callable: &Callable) -> String {
        match (self.driver, callable.returns.as_ref().map(|kind| type_name(self.driver, kind))) {
            (Driver::Go, Some(kind)) => format!(" {kind}"),
            (Driver::Rust, Some(kind)) => format!(" -> {kind}"),
            (_, Some(kind)) => kind,
            (Driver::Go | Driver::Rust, None) => String::new(),
            (Driver::Python, None) => "None".to_owned(),
            (_, None) => "void".to_owned(),
        }
    }

    fn js_doc(&self, callable: &Callable) -> String {
        let line = |(name, kind): &(String, Type)| {
            format!(" * @param {{{}}} {}\n", type_name(self.driver, kind), parameter_name(self.driver, name))
        };
        format!(
            "/**\n{} * @return {{{}}}\n */\n",
            callable.parameters.iter().map(line).collect::<String>(),
            self.returns(callable)
        )
    }
}
