//! The file in which a container gets its tokens.

use bytes::Buf;
use launcher_model::Problem;
use prost::Message;

use crate::proto::token_file::Entry;
use crate::proto::{Token, TokenFile};

const WRITABLE: &[u8] = b"HDTS\0";
const PROTOBUF: &[u8] = b"HDTS\x01";
const MASTER_KIND: &str = "YARN_AM_RM_TOKEN";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tokens(pub(crate) Vec<Token>);

impl Tokens {
    pub fn of_this_container() -> Result<Self, Problem> {
        let file = std::env::var("HADOOP_TOKEN_FILE_LOCATION").unwrap_or_default();
        let bytes = std::fs::read(&file).map_err(|error| {
            Problem::new(format!("cannot read the container's tokens in `{file}`: {error}"))
        })?;
        Self::decode(&bytes).ok_or_else(|| Problem::new(format!("{file} is not a token file")))
    }

    /// Takes out the one that only the ApplicationMaster may hold.
    pub fn take_master_token(&mut self) -> Option<Token> {
        self.0.extract_if(.., |token| token.kind == MASTER_KIND).last()
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let entry = |token: &Token| Entry { alias: token.service.clone(), token: token.clone() };
        [
            PROTOBUF,
            &TokenFile { entries: self.0.iter().map(entry).collect() }.encode_length_delimited_to_vec(),
        ]
        .concat()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        if let Some(message) = bytes.strip_prefix(PROTOBUF) {
            let entries = TokenFile::decode_length_delimited(message).ok()?.entries;
            return Some(Self(entries.into_iter().map(|entry| entry.token).collect()));
        }
        let rest = &mut bytes.strip_prefix(WRITABLE)?;
        let text = |rest: &mut &[u8]| String::from_utf8(field(rest)?).ok();
        let tokens = (0..length(rest)?).map(|_| {
            let _alias = field(rest)?;
            Some(Token {
                identifier: field(rest)?,
                password: field(rest)?,
                kind: text(rest)?,
                service: text(rest)?,
            })
        });
        tokens.collect::<Option<_>>().map(Self)
    }
}

/// Hadoop's variable-length number: below 128 it is one byte; otherwise the first says how many follow.
fn length(rest: &mut &[u8]) -> Option<usize> {
    match rest.try_get_i8().ok()? {
        small @ 0.. => Some(small as usize),
        marker @ -120..=-113 => rest.try_get_uint((-112 - marker) as usize).ok()?.try_into().ok(),
        _ => None,
    }
}

fn field(rest: &mut &[u8]) -> Option<Vec<u8>> {
    let length = length(rest)?;
    rest.split_off(..length).map(<[u8]>::to_vec)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_formats_are_read_and_a_cut_file_is_refused() {
        let file = [b"HDTS\0\x01\x01a\x8e\x01\x2c", &[7; 300][..], b"\x02pw\x01k\x01s"].concat();
        let tokens = Tokens::decode(&file).unwrap();
        let expected =
            Token { identifier: vec![7; 300], password: b"pw".into(), kind: "k".into(), service: "s".into() };
        assert_eq!(tokens.0, [expected]);
        assert_eq!(Tokens::decode(&tokens.encode()), Some(tokens));
        assert!((0..file.len()).all(|cut| Tokens::decode(&file[..cut]).is_none()));
    }
}
