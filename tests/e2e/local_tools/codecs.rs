//! What each compression's own tool writes.

use crate::stores::server::tools;
use crate::support::{User, numbers};

#[test]
fn each_tool_s_files_are_read_under_their_own_name_and_under_any_other() {
    let user =
        User::with_job("stages: {a: {read: in, run: 'echo $(basename $LAUNCHER_INPUT_FILE) $(cksum)'}}");
    user.write("half", numbers(30_000));
    let writers = [
        ("gz", "gzip"),
        ("gzip", "gzip -1"),
        ("bz2", "bzip2 -1"),
        ("xz", "xz -T2 --block-size=50000"),
        ("zst", "zstd"),
        ("zstd", "zstd --long=28"),
        ("lz4", "lz4 -B4 -BD"),
        ("LZ4", "lz4 -BX --no-frame-crc"),
    ];
    let mut script =
        format!("set -e; PATH={}/bin:$PATH; mkdir in; cat half half > whole\n", tools().display());
    for (suffix, tool) in writers {
        script += &format!("({tool} < half; {tool} < half) | tee in/{suffix}.txt > in/a.{suffix}\n");
    }
    script += "xz --format=lzma < whole | tee in/lzma.txt > in/a.lzma; lz4 -l < whole | tee in/legacy.txt > in/legacy.lz4; cksum < whole";
    let sum = user.script(&[], &script).exits(0).stdout();

    let expected: String = user.names_in("in").iter().map(|name| format!("{name} {sum}")).collect();
    assert_eq!(expected.lines().count(), 20);
    user.launcher("run job.yaml").exits(0).prints(&expected);
}
