fn main() {
    eprintln!("kubectl nodegroup has no commands yet");
    std::process::exit(2);
}
