fn main() -> std::process::ExitCode {
    pairtask::cli::main()
}
