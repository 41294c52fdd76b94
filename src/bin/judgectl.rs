fn main() -> std::process::ExitCode {
    judged::judgectl()
}
