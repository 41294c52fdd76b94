fn main() -> std::process::ExitCode {
    judged::judged()
}
