//! Finds the cause of a failure in what a JVM has printed.

/// This begins each inner exception of a Java stack trace.
pub const CAUSED_BY: &str = "Caused by: ";
/// A JVM that refuses its flags prints this after the line that says why.
const REFUSED_FLAGS: &str = "Error: Could not create the Java Virtual Machine";
/// A JVM that cannot set itself up prints this before the line that says why.
const FAILED_START: &str = "Error occurred during initialization of";

/// Returns the innermost exception of the last stack trace, or else the first line.
pub fn root_cause(printed: &str) -> String {
    let lines: Vec<_> = printed.lines().collect();
    last_cause(&lines).or(lines.first().copied()).unwrap_or_default().to_owned()
}

/// Returns the last exception that these lines name, or the reason that they give why the JVM did not start.
pub fn last_cause(lines: &[impl AsRef<str>]) -> Option<&str> {
    let line = |index: usize| lines.get(index).map(AsRef::as_ref);
    (0..lines.len()).rev().find_map(|index| match line(index)? {
        text if text.starts_with(REFUSED_FLAGS) => line(index.checked_sub(1)?),
        text if text.starts_with(FAILED_START) => line(index + 1),
        text => exception_in(text),
    })
}

fn exception_in(line: &str) -> Option<&str> {
    if let Some(inner) = line.strip_prefix(CAUSED_BY) {
        return Some(inner);
    }
    if let Some(rest) = line.strip_prefix("Exception in thread \"") {
        return Some(rest.split_once("\" ")?.1);
    }
    let class = line.split(':').next().unwrap_or_default();
    let is_exception = class.contains('.')
        && !class.contains(char::is_whitespace)
        && (class.ends_with("Exception") || class.ends_with("Error"));
    // Flink's scripts print the second if there is no Java.
    (is_exception || line.starts_with("Please specify JAVA_HOME")).then_some(line)
}

/// Drops the lines that Flink logs about its ordinary work, which would bury the cause.
pub fn without_routine_lines(printed: &str) -> String {
    let is_routine = |line: &&str| {
        line.split_whitespace().take(3).any(|word| word == "INFO") || line.starts_with("Picked up JAVA_")
    };
    let kept: Vec<_> = printed.lines().filter(|line| !is_routine(line)).collect();
    kept.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_is_the_innermost_exception_or_why_java_did_not_start() {
        let cases = [
            ("a.OuterException: x\n\tat b\nCaused by: a.Inner: y\n\tat c\n2026 INFO done", "a.Inner: y"),
            ("2026 ERROR Fatal\njava.net.BindException: in use\n\tat b", "java.net.BindException: in use"),
            ("Starting\nException in thread \"main\" java.lang.Oops: z", "java.lang.Oops: z"),
            (
                "Starting\nUnrecognized VM option 'X'\nError: Could not create the Java Virtual Machine.",
                "Unrecognized VM option 'X'",
            ),
            ("Error occurred during initialization of VM\nToo small maximum heap", "Too small maximum heap"),
            ("a.Odd: first\n\tat b", "a.Odd: first"),
        ];
        for (printed, cause) in cases {
            assert_eq!(root_cause(printed), cause);
        }
    }
}
