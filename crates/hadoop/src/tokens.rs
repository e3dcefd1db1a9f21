//! The file in which a container gets its tokens.

use std::path::{Path, PathBuf};

use bytes::Buf;
use launcher_model::Problem;
use prost::Message;

use crate::proto::{Token, TokenFile};

/// A token file starts with one of these two headers, which says what format the rest has.
const WRITABLE: &[u8] = b"HDTS\0";
const PROTOBUF: &[u8] = b"HDTS\x01";
const FILE_VARIABLE: &str = "HADOOP_TOKEN_FILE_LOCATION";
const MASTER_KIND: &str = "YARN_AM_RM_TOKEN";
pub(crate) const HDFS_KIND: &str = "HDFS_DELEGATION_TOKEN";
pub(crate) const RESOURCE_MANAGER_KIND: &str = "RM_DELEGATION_TOKEN";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tokens(pub(crate) Vec<Token>);

impl Tokens {
    /// The file that YARN has given to this process, or that a workflow tool such as Oozie has.
    pub fn file() -> Option<PathBuf> {
        launcher_runtime::environment::path_variable(FILE_VARIABLE)
    }

    pub fn of_this_process() -> Result<Self, Problem> {
        Self::read(&Self::file().ok_or_else(|| Problem::new(format!("${FILE_VARIABLE} is not set")))?)
    }

    pub fn read(file: &Path) -> Result<Self, Problem> {
        let bytes = std::fs::read(file).map_err(|error| {
            Problem::new(format!("cannot read the tokens in {}: {error}", file.display()))
        })?;
        Self::decode(&bytes).ok_or_else(|| Problem::new(format!("{} is not a token file", file.display())))
    }

    pub(crate) fn of_kind(&self, kind: &str) -> Option<&Token> {
        self.0.iter().find(|token| token.kind == kind)
    }

    pub(crate) fn for_name_node(&self, services: &[String]) -> Option<&Token> {
        self.0.iter().find(|token| token.kind == HDFS_KIND && services.contains(&token.service))
    }

    /// Returns the principal for whom the HDFS token was made. It follows a version byte in the token's identifier.
    pub(crate) fn owner(&self) -> Option<String> {
        read_text(&mut self.of_kind(HDFS_KIND)?.identifier.get(1..)?)
    }

    /// Adds `token` under each of these names, in place of any token of its kind that has one of them.
    pub(crate) fn put(&mut self, token: &Token, services: &[String]) {
        self.0.retain(|old| old.kind != token.kind || !services.contains(&old.service));
        self.0.extend(services.iter().map(|service| Token { service: service.clone(), ..token.clone() }));
    }

    /// Takes out the token that only the ApplicationMaster may hold.
    pub fn take_master_token(&mut self) -> Option<Token> {
        self.0.extract_if(.., |token| token.kind == MASTER_KIND).last()
    }

    /// Writes the older format, which is the only one that Hadoop 2 reads.
    pub fn encode(&self) -> Vec<u8> {
        let mut file = WRITABLE.to_vec();
        write_length(&mut file, self.0.len());
        for (index, Token { identifier, password, kind, service }) in self.0.iter().enumerate() {
            // Java keeps one token for each alias, and looks for a file system's under its service.
            let is_taken = self.0[..index].iter().any(|earlier| earlier.service == *service);
            let alias = if is_taken { format!("{service}#{index}") } else { service.clone() };
            for field in [alias.as_bytes(), identifier, password, kind.as_bytes(), service.as_bytes()] {
                write_length(&mut file, field.len());
                file.extend_from_slice(field);
            }
        }
        let secret_keys = 0;
        write_length(&mut file, secret_keys);
        file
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

fn write_length(file: &mut Vec<u8>, length: usize) {
    if length < 128 {
        file.push(length as u8);
        return;
    }
    let bytes: Vec<_> = length.to_be_bytes().into_iter().skip_while(|&byte| byte == 0).collect();
    file.push((-112 - bytes.len() as i8).cast_unsigned());
    file.extend(bytes);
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
    use crate::proto::token_file::AliasedToken;

    #[test]
    fn both_formats_are_read_and_a_cut_file_is_refused() {
        let file = [b"HDTS\0\x01\x01a\x8e\x01\x2c", &[7; 300][..], b"\x02pw\x01k\x01s"].concat();
        let tokens = Tokens::decode(&file).unwrap();
        let expected =
            Token { identifier: vec![7; 300], password: b"pw".into(), kind: "k".into(), service: "s".into() };
        assert_eq!(tokens.0, std::slice::from_ref(&expected));
        let written = [b"HDTS\0\x01\x01s\x8e\x01\x2c", &[7; 300][..], b"\x02pw\x01k\x01s\0"].concat();
        assert_eq!(tokens.encode(), written);
        let entries = vec![AliasedToken { alias: "a".into(), token: expected }];
        let newer = [PROTOBUF, &TokenFile { entries }.encode_length_delimited_to_vec()].concat();
        assert_eq!(Tokens::decode(&newer), Some(tokens));
        assert!((0..file.len()).all(|cut| Tokens::decode(&file[..cut]).is_none()));
    }
}
