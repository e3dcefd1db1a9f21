//! The file in which a container gets its tokens.

use bytes::Buf;
use launcher_model::Problem;
use prost::Message;

use crate::proto::token_file::AliasedToken;
use crate::proto::{Token, TokenFile};

/// A token file starts with one of these two headers, which says what format the rest has.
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

    /// Takes out the token that only the ApplicationMaster may hold.
    pub fn take_master_token(&mut self) -> Option<Token> {
        self.0.extract_if(.., |token| token.kind == MASTER_KIND).last()
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let entry = |token: &Token| AliasedToken { alias: token.service.clone(), token: token.clone() };
        let file = TokenFile { entries: self.0.iter().map(entry).collect() };
        [PROTOBUF, &file.encode_length_delimited_to_vec()].concat()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        if let Some(message) = bytes.strip_prefix(PROTOBUF) {
            let entries = TokenFile::decode_length_delimited(message).ok()?.entries;
            return Some(Self(entries.into_iter().map(|entry| entry.token).collect()));
        }
        let rest = &mut bytes.strip_prefix(WRITABLE)?;
        let count = read_length(rest)?;
        let mut tokens = Vec::new();
        for _ in 0..count {
            let _alias = read_bytes(rest)?;
            tokens.push(Token {
                identifier: read_bytes(rest)?,
                password: read_bytes(rest)?,
                kind: read_text(rest)?,
                service: read_text(rest)?,
            });
        }
        Some(Self(tokens))
    }
}

/// Reads Hadoop's variable-length number. Below 128 it is one byte; otherwise the first byte says how many follow.
fn read_length(rest: &mut &[u8]) -> Option<usize> {
    match rest.try_get_i8().ok()? {
        small @ 0.. => Some(small as usize),
        marker @ -120..=-113 => {
            let byte_count = (-112 - marker) as usize;
            let number = rest.try_get_uint(byte_count).ok()?;
            number.try_into().ok()
        }
        _ => None,
    }
}

fn read_bytes(rest: &mut &[u8]) -> Option<Vec<u8>> {
    let length = read_length(rest)?;
    rest.split_off(..length).map(<[u8]>::to_vec)
}

fn read_text(rest: &mut &[u8]) -> Option<String> {
    String::from_utf8(read_bytes(rest)?).ok()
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
