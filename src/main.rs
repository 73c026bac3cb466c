fn main() -> std::process::ExitCode {
    electd::cli::main()
}
