//! The word count with another allocator, since it makes a `String` of each word.

mod count_words;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    count_words::main()
}
