fn main() -> std::process::ExitCode {
    gausplat::cli::main()
}
