//! Finds the cause of a failure in what a JVM has printed.

/// This begins each inner exception of a Java stack trace.
pub const CAUSED_BY: &str = "Caused by: ";
/// A JVM that cannot start prints these after the line that says why.
const AFTERWORDS: [&str; 2] = ["Error: Could not create the Java", "Error: A fatal exception has occurred"];
const START_FAILURES: [&str; 6] = [
    "Error: ",
    "Error occurred during",
    "Unrecognized ",
    "Invalid ",
    "Improperly specified",
    "Please specify JAVA_HOME",
];

/// Returns the innermost exception of the last stack trace, or else the first line.
pub fn root_cause(printed: &str) -> String {
    printed.lines().rev().find_map(cause_in).or(printed.lines().next()).unwrap_or_default().to_owned()
}

/// Returns the exception that a line names, or the reason that it gives why the JVM did not start.
pub fn cause_in(line: &str) -> Option<&str> {
    if let Some(inner) = line.strip_prefix(CAUSED_BY) {
        return Some(inner);
    }
    if let Some(rest) = line.strip_prefix("Exception in thread \"") {
        return Some(rest.split_once("\" ")?.1);
    }
    let starts_with = |starts: &[&str]| starts.iter().any(|start| line.starts_with(start));
    let class = line.split(':').next().unwrap_or_default();
    let is_exception = class.contains('.')
        && !class.contains(char::is_whitespace)
        && (class.ends_with("Exception") || class.ends_with("Error"));
    (is_exception || (starts_with(&START_FAILURES) && !starts_with(&AFTERWORDS))).then_some(line)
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
            ("a.Odd: first\n\tat b", "a.Odd: first"),
        ];
        for (printed, cause) in cases {
            assert_eq!(root_cause(printed), cause);
        }
    }
}
