//! DIGEST-MD5's integrity and privacy: RFC 2831, sections 2.3 and 2.4.

use cbc::cipher::{BlockModeDecrypt, BlockModeEncrypt, KeyIvInit};
use des::TdesEde2;
use hmac::{Hmac, KeyInit, Mac};
use md5::Md5;

use super::SecurityLayer;
use super::digest::md5;
use crate::Error;

const BLOCK_BYTES: usize = 8;
const MAC_BYTES: usize = 10;
const TRAILER_BYTES: usize = 6;

pub struct DigestLayer {
    sending: Direction<cbc::Encryptor<TdesEde2>>,
    receiving: Direction<cbc::Decryptor<TdesEde2>>,
}

struct Direction<Cipher> {
    signing_key: [u8; 16],
    /// Only `privacy` has a cipher. Its CBC chain runs on from one message to the next.
    cipher: Option<Cipher>,
    sequence: u32,
}

impl DigestLayer {
    pub fn new(key: &[u8], is_private: bool) -> Self {
        Self {
            sending: Direction::new(key, "client-to-server", is_private),
            receiving: Direction::new(key, "server-to-client", is_private),
        }
    }

    /// Returns `None` if the message is malformed or its signature is wrong.
    fn decrypt_and_verify(&mut self, wrapped: &[u8]) -> Option<Vec<u8>> {
        let (body, trailer) = wrapped.split_last_chunk::<TRAILER_BYTES>()?;
        let mut body = body.to_vec();
        if let Some(cipher) = &mut self.receiving.cipher {
            let (blocks, _) = body.as_chunks_mut::<BLOCK_BYTES>();
            for block in blocks {
                cipher.decrypt_block(block.into());
            }
        }
        let (padded, signature) = body.split_last_chunk::<MAC_BYTES>()?;
        let padding = if self.receiving.cipher.is_some() { *padded.last()? } else { 0 };
        let plain = &padded[..padded.len().checked_sub(padding.into())?];
        let (mac, expected_trailer) = self.receiving.sign(plain);
        if mac.verify_truncated_left(signature).is_err() || expected_trailer != trailer {
            return None;
        }
        Some(plain.to_vec())
    }
}

impl<Cipher: KeyIvInit> Direction<Cipher> {
    fn new(key: &[u8], way: &str, is_private: bool) -> Self {
        let signing_key =
            md5(&[key, format!("Digest session key to {way} signing key magic constant").as_bytes()]);
        let sealing = md5(&[key, format!("Digest H(A1) to {way} sealing key magic constant").as_bytes()]);
        // DES takes seven bits from each byte of its key.
        let bits = u128::from_be_bytes(sealing);
        let des_key: [u8; 16] = std::array::from_fn(|n| ((bits << (7 * n)) >> 120) as u8);
        let cipher = Cipher::new_from_slices(&des_key, &sealing[8..]).expect("these are 3DES's sizes");
        Self { signing_key, cipher: is_private.then_some(cipher), sequence: 0 }
    }

    /// Returns the MAC of the next message, and its trailer.
    fn sign(&mut self, message: &[u8]) -> (Hmac<Md5>, Vec<u8>) {
        let sequence = self.sequence.to_be_bytes();
        self.sequence = self.sequence.wrapping_add(1);
        let mac = Hmac::<Md5>::new_from_slice(&self.signing_key).expect("HMAC takes any key");
        (mac.chain_update(sequence).chain_update(message), [&[0, 1], &sequence[..]].concat())
    }
}

impl SecurityLayer for DigestLayer {
    fn wrap(&mut self, plain: &[u8]) -> Result<Vec<u8>, Error> {
        let (mac, trailer) = self.sending.sign(plain);
        let padding = match self.sending.cipher {
            Some(_) => BLOCK_BYTES - (plain.len() + MAC_BYTES) % BLOCK_BYTES,
            None => 0,
        };
        let mut body =
            [plain, &vec![padding as u8; padding], &mac.finalize().into_bytes()[..MAC_BYTES]].concat();
        if let Some(cipher) = &mut self.sending.cipher {
            let (blocks, _) = body.as_chunks_mut::<BLOCK_BYTES>();
            for block in blocks {
                cipher.encrypt_block(block.into());
            }
        }
        Ok([body, trailer].concat())
    }

    fn unwrap(&mut self, wrapped: &[u8]) -> Result<Vec<u8>, Error> {
        self.decrypt_and_verify(wrapped)
            .ok_or_else(|| Error::security("a message from it was altered on the way"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_altered_or_replayed_message_is_refused() {
        for is_private in [false, true] {
            let client = || DigestLayer::new(b"key", is_private);
            let mut server =
                DigestLayer { sending: Direction::new(b"key", "server-to-client", is_private), ..client() };
            let message = server.wrap(b"granted").unwrap();
            assert_eq!(message.starts_with(b"granted"), !is_private);
            for position in 0..message.len() {
                let mut altered = message.clone();
                altered[position] ^= 1;
                assert!(client().unwrap(&altered).is_err() && client().unwrap(&message[..position]).is_err());
            }
            let mut client = client();
            assert_eq!(client.unwrap(&message).unwrap(), b"granted");
            assert!(client.unwrap(&message).is_err());
        }
    }
}
