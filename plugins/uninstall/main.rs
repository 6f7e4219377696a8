fn main() {
    eprintln!("kubectl uninstall has no commands yet");
    std::process::exit(2);
}
