//! How each language writes a signature's types and names, as LeetCode does.

use heck::ToSnakeCase;

use crate::model::{Driver, Type};

/// The words that are reserved in at least one of the languages, and that a setter may well use as a name.
const RESERVED: &str = "as box break case char class const default def del delete do double enum final float fn for from func \
    function global go impl import in int interface is lambda let long loop map match mod move new operator package pass \
    range ref select short signed static struct switch template this trait type union use var where with yield";

pub fn type_name(driver: Driver, kind: &Type) -> String {
    use Driver::{Cpp, Go, Java, JavaScript, Python, Rust, TypeScript};
    let name = match (driver, kind) {
        (_, Type::List(item)) => {
            let name = type_name(driver, item);
            return match driver {
                Python => format!("List[{name}]"),
                Cpp => format!("vector<{name}>"),
                TypeScript if name.ends_with("null") => format!("Array<{name}>"),
                Java | JavaScript | TypeScript => format!("{name}[]"),
                Go => format!("[]{name}"),
                Rust => format!("Vec<{name}>"),
            };
        }
        (_, Type::ListNode | Type::TreeNode) => {
            return match driver {
                Python => format!("Optional[{kind}]"),
                Cpp => format!("{kind}*"),
                Java | JavaScript => kind.to_string(),
                TypeScript => format!("{kind} | null"),
                Go => format!("*{kind}"),
                Rust if *kind == Type::ListNode => "Option<Box<ListNode>>".to_owned(),
                Rust => "Option<Rc<RefCell<TreeNode>>>".to_owned(),
            };
        }
        (JavaScript | TypeScript, Type::Int | Type::Long | Type::Float) => "number",
        (Rust, Type::Int) => "i32",
        (_, Type::Int) | (Python, Type::Long) => "int",
        (Cpp, Type::Long) => "long long",
        (Java, Type::Long) => "long",
        (Go, Type::Long) => "int64",
        (Rust, Type::Long) => "i64",
        (Python, Type::Float) => "float",
        (Cpp | Java, Type::Float) => "double",
        (Go, Type::Float) => "float64",
        (Rust, Type::Float) => "f64",
        (Java | JavaScript | TypeScript, Type::Bool) => "boolean",
        (_, Type::Bool) => "bool",
        (Cpp | Java | Rust, Type::Char) => "char",
        (Go, Type::Char) => "byte",
        (Python, Type::Char | Type::String) => "str",
        (Java | Rust, Type::String) => "String",
        (_, Type::Char | Type::String) => "string",
    };
    name.to_owned()
}

pub fn parameter_name(driver: Driver, name: &str) -> String {
    let name = if driver == Driver::Rust { name.to_snake_case() } else { name.to_owned() };
    if is_reserved(&name) { name + "_" } else { name }
}

pub fn rust_function(name: &str) -> String {
    let name = name.to_snake_case();
    if is_reserved(&name) { format!("r#{name}") } else { name }
}

pub fn go_method(name: &str) -> String {
    name[..1].to_uppercase() + &name[1..]
}

fn is_reserved(name: &str) -> bool {
    RESERVED.split(' ').any(|word| word == name)
}
