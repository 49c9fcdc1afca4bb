fn main() -> std::process::ExitCode {
    plumbline::main()
}
