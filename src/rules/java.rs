//! Works out the file name that Java requires for a source, and which compiled class to run (docs/languages.md).

use std::sync::LazyLock;

use regex::bytes::Regex;

const PUBLIC: u16 = 1;
const PRIVATE: u16 = 2;
const STATIC: u16 = 8;
const TAKES_ARGUMENTS: &[u8] = b"([Ljava/lang/String;)V";
/// From this version of the class file on, `main` may be an instance method, and need take no arguments.
const JAVA_25: u16 = 69;

/// The name of the public class, interface, enum or record at the top level of a source.
pub fn public_type(source: &[u8]) -> Option<String> {
    // Comments, text blocks, strings, characters, words and brackets.
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let pattern =
            r#"(?s-u)//[^\r\n]*|/\*.*?\*/|"""(?:\\.|.)*?"""|"(?:\\.|[^"])*"|'(?:\\.|[^'])*'|[\w$\x80-\xff]+|[{}()]"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    let mut tokens = TOKEN.find_iter(source).map(|token| token.as_bytes()).filter(|token| token[0] != b'/');
    let (mut depth, mut is_public) = (0, false);
    while let Some(token) = tokens.next() {
        match token {
            b"{" => (depth, is_public) = (depth + 1, is_public && depth > 0),
            b"(" => depth += 1,
            b"}" | b")" => depth -= 1,
            b"public" if depth == 0 => is_public = true,
            b"class" | b"interface" | b"enum" | b"record" if depth == 0 && is_public => {
                return String::from_utf8(tokens.next()?.to_vec()).ok();
            }
            _ => {}
        }
    }
    None
}

/// The parts of a class file that the judge needs.
#[derive(Debug, PartialEq)]
pub struct Class {
    /// The class's full name, with slashes between the names of its packages.
    name: String,
    parent: Option<String>,
    main: Option<Main>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Main {
    /// One of the forms that Java 25 added.
    Relaxed,
    /// `public static void main(String[])`
    Classic,
}

/// Chooses among the classes that can be run: the one called `namesake`, or else `Main`, or else the only one.
pub fn class_to_run<'a>(classes: &'a [Class], namesake: &str) -> Option<&'a str> {
    let parent = |class: &&'a Class| classes.iter().find(|other| Some(&other.name) == class.parent.as_ref());
    let can_run = |class: &&'a Class| {
        std::iter::successors(Some(*class), parent).take(classes.len()).any(|class| class.main.is_some())
    };
    let named = |wanted| classes.iter().filter(|class| class.name.rsplit('/').next() == Some(wanted)).find(can_run);
    let only = || {
        let best = classes.iter().filter_map(|class| class.main).max()?;
        let mut declaring = classes.iter().filter(|class| class.main == Some(best));
        declaring.next().filter(|_| declaring.next().is_none())
    };
    named(namesake).or_else(|| named("Main")).or_else(only).map(|class| class.name.as_str())
}

impl Class {
    /// Parses a class file as in chapter 4 of the Java Virtual Machine Specification. Returns `None` for anything else.
    pub fn parse(file: &[u8]) -> Option<Self> {
        let mut file = ClassFile(file.strip_prefix(&[0xca, 0xfe, 0xba, 0xbe])?);
        let [_minor, major] = file.words()?;
        let constants = file.constants()?;
        let text = |index: u16| constants.get(usize::from(index)).copied();
        let class_name = |index| {
            let [name] = ClassFile(text(index)?).words()?;
            String::from_utf8(text(name)?.to_vec()).ok()
        };
        let [_access, this, parent, interfaces] = file.words()?;
        file.take(2 * usize::from(interfaces))?;
        let (_fields, methods) = (file.members()?, file.members()?);
        let kind = |[access, _, descriptor]: [u16; 3]| match text(descriptor)? {
            TAKES_ARGUMENTS if access & (PUBLIC | STATIC) == PUBLIC | STATIC => Some(Main::Classic),
            TAKES_ARGUMENTS | b"()V" if major >= JAVA_25 && access & PRIVATE == 0 => Some(Main::Relaxed),
            _ => None,
        };
        let main = methods.into_iter().filter(|[_, name, _]| text(*name) == Some(b"main")).filter_map(kind).max();
        Some(Self { name: class_name(this)?, parent: class_name(parent), main })
    }
}

/// What is left to read of a class file.
struct ClassFile<'a>(&'a [u8]);

impl<'a> ClassFile<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn words<const N: usize>(&mut self) -> Option<[u16; N]> {
        let bytes = self.take(2 * N)?.as_chunks().0;
        Some(std::array::from_fn(|index| u16::from_be_bytes(bytes[index])))
    }

    /// The content of each entry of the constant pool, by its index. The first index is 1.
    fn constants(&mut self) -> Option<Vec<&'a [u8]>> {
        let ([count], mut constants) = (self.words()?, vec![&[][..]]);
        while constants.len() < count.into() {
            let tag = self.take(1)?[0];
            let size = match tag {
                1 => self.words::<1>()?[0].into(),
                7 | 8 | 16 | 19 | 20 => 2,
                15 => 3,
                3 | 4 | 9..=12 | 17 | 18 => 4,
                5 | 6 => 8,
                _ => return None,
            };
            constants.push(self.take(size)?);
            // A long or a double takes two indexes.
            constants.extend(matches!(tag, 5 | 6).then_some(&[][..]));
        }
        Some(constants)
    }

    /// The access flags, name and descriptor of each field, or of each method.
    fn members(&mut self) -> Option<Vec<[u16; 3]>> {
        let [count] = self.words()?;
        let member = |_| {
            let [access, name, descriptor, attributes] = self.words()?;
            for _ in 0..attributes {
                let [_name, high, low] = self.words()?;
                self.take(usize::from(high) << 16 | usize::from(low))?;
            }
            Some([access, name, descriptor])
        };
        (0..count).map(member).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_a_public_type_at_the_top_level_names_a_source() {
        for (source, wanted) in [
            ("public class A {}", Some("A")),
            ("import a.B;\npublic /* class C */ final\nclass 题$<T> {}", Some("题$")),
            ("class A { public class B {} } public enum C {}", Some("C")),
            ("// public class A\rpublic @A({1}) @B(C.class) record D(int x) {}", Some("D")),
            (r#"class A { char c = '{', d = '\''; String s = "\"{"; } public @interface B {}"#, Some("B")),
            ("class A { String s = \"\"\"\n } \" public class B \\\"\"\" \"\"\"; }", None),
            ("public void main() {} class A {}", None),
            ("public class", None),
        ] {
            assert_eq!(public_type(source.as_bytes()).as_deref(), wanted, "{source}");
        }
    }

    /// A class with one method, called `main`.
    fn class_file(major: u8, access: u8, descriptor: &[u8]) -> Vec<u8> {
        let text = |text: &[u8]| [&[1, 0, text.len().try_into().unwrap()], text].concat();
        let constants = [&[5; 9][..], &text(b"p/A"), &[7, 0, 3], &text(b"main"), &text(descriptor)].concat();
        let method = [0, access, 0, 5, 0, 6, 0, 1, 0, 5, 0, 0, 0, 2, 9, 9];
        let header = [0xca, 0xfe, 0xba, 0xbe, 0, 0, 0, major, 0, 7];
        [&header[..], &constants, &[0, 0, 0, 4, 0, 0, 0, 0, 0, 0, 0, 1], &method].concat()
    }

    #[test]
    fn which_main_can_be_run_depends_on_the_version() {
        for (major, access, descriptor, main) in [
            (61, 9, TAKES_ARGUMENTS, Some(Main::Classic)),
            (61, 8, TAKES_ARGUMENTS, None),
            (61, 9, b"()V", None),
            (69, 0, b"()V", Some(Main::Relaxed)),
            (69, 2, b"()V", None),
            (69, 9, b"(I)V", None),
        ] {
            let class = Class::parse(&class_file(major, access, descriptor));
            assert_eq!(class, Some(Class { name: "p/A".into(), parent: None, main }), "{major} {access}");
        }
    }

    #[test]
    fn the_class_to_run_is_the_namesake_or_main_or_the_only_one() {
        // Each pair is a class's name and its parent's name. A name that ends in ! declares a main method.
        let chosen = |classes: &[(&str, &str)]| {
            let class = |&(name, parent): &(&str, &str)| Class {
                name: name.trim_end_matches('!').into(),
                parent: Some(parent.into()),
                main: name.ends_with('!').then_some(Main::Classic),
            };
            class_to_run(&classes.iter().map(class).collect::<Vec<_>>(), "A").map(String::from)
        };
        assert_eq!(chosen(&[("Main!", ""), ("p/A!", "")]).unwrap(), "p/A");
        assert_eq!(chosen(&[("A", ""), ("B!", ""), ("Main!", "")]).unwrap(), "Main");
        assert_eq!(chosen(&[("B!", ""), ("C!", ""), ("Main", "C")]).unwrap(), "Main");
        assert_eq!(chosen(&[("A", "A"), ("B!", ""), ("B$1", "B")]).unwrap(), "B");
        assert_eq!(chosen(&[("B!", ""), ("C!", "")]), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_class_file_that_is_cut_short_is_refused_and_a_damaged_one_is_no_crash(at in 0..84usize, byte: u8) {
            let mut file = class_file(61, 9, TAKES_ARGUMENTS);
            prop_assert_eq!(Class::parse(&file[..at]), None);
            file[at] = byte;
            prop_assert!(Class::parse(&file).is_none_or(|class| class.name.len() < file.len()));
        }
    }
}
