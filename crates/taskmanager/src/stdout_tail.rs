//! The end of what a command printed, for the report of its failure.

use launcher_model::{limits, text};

use crate::secrets::Secrets;

pub struct StdoutTail<'a> {
    secrets: &'a Secrets,
    bytes: Vec<u8>,
    is_cut: bool,
}

impl<'a> StdoutTail<'a> {
    pub fn new(secrets: &'a Secrets) -> Self {
        Self { secrets, bytes: Vec::new(), is_cut: false }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        // More is kept than is shown, so that a secret or a URL at the start of what is shown is whole.
        let room = 4 * limits::KEPT_STDOUT_BYTES + self.secrets.longest_line();
        self.is_cut |= self.bytes.len() + chunk.len() > room;
        self.bytes.extend_from_slice(&chunk[chunk.len().saturating_sub(room)..]);
        self.bytes.drain(..self.bytes.len().saturating_sub(room));
    }

    pub fn into_text(self) -> String {
        let masked = self.secrets.mask(self.bytes);
        // The cut may have left the end of a secret, which masking does not recognize.
        let start = if self.is_cut { self.secrets.longest_line().min(masked.len()) } else { 0 };
        text::tail(&text::fit_to_show(&String::from_utf8_lossy(&masked[start..])), limits::KEPT_STDOUT_BYTES)
    }
}
