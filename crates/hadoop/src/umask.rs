//! Reads the cluster's umask, which Hadoop takes in octal or as `chmod` would spell the permissions that remain.

use crate::HadoopConfig;

impl HadoopConfig {
    /// Returns `None` if the umask is in neither form.
    pub fn umask(&self) -> Option<u32> {
        let text = self.get("fs.permissions.umask-mode").unwrap_or("022");
        if let Ok(umask) = u32::from_str_radix(text, 8) {
            return Some(umask & 0o777);
        }
        let mut allowed = 0;
        for clause in text.split(',').map(str::trim) {
            let (who, rest) = clause.split_at(clause.find(['=', '+', '-'])?);
            let (operator, permissions) = rest.split_at(1);
            let who = bits(if who.is_empty() { "a" } else { who }, "ugoa", [0o700, 0o070, 0o007, 0o777])?;
            let named = who & bits(permissions, "rwx", [0o444, 0o222, 0o111])?;
            allowed = match operator {
                "=" => allowed & !who | named,
                "+" => allowed | named,
                _ => allowed & !named,
            };
        }
        Some(0o777 & !allowed)
    }
}

/// Each of the `known` letters stands for the value in the same position.
fn bits<const N: usize>(letters: &str, known: &str, values: [u32; N]) -> Option<u32> {
    letters.chars().try_fold(0, |sum, letter| Some(sum | values[known.find(letter)?]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_umask_is_octal_or_symbolic() {
        let umask =
            |text: &str| HadoopConfig([("fs.permissions.umask-mode".into(), text.into())].into()).umask();
        let read = ["0027", "u=rwx,g=rx,o=", "a+rwx,g-w,o-rwx", "u=rwz", "strict"].map(umask);
        assert_eq!(read, [Some(0o027), Some(0o027), Some(0o027), None, None]);
    }
}
