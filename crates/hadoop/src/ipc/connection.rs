//! The frames of Hadoop's IPC, version 9: a length, then protobuf messages with lengths of their own.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::Error;
use crate::proto::reply_header::Outcome;
use crate::proto::sasl::State;
use crate::proto::{CallHeader, ConnectionContext, MethodHeader, ReplyHeader, Sasl};
use crate::sasl::SecurityLayer;

/// After the magic word come the version, the service class, and a byte that announces SASL.
const PREAMBLE: &[u8] = b"hrpc\x09\x00\xdf";
const SASL_CALL: i32 = -33;
const CONTEXT_CALL: i32 = -3;
const PROTOBUF_KIND: i32 = 2;
const MAX_FRAME_BYTES: u32 = 128 << 20;
const LENGTH_BYTES: usize = 4;
/// Frames are wrapped in pieces of this size, because Java's SASL takes at most 64 KiB at once.
const WRAP_BYTES: usize = 32 << 10;

pub struct Connection {
    stream: BufReader<TcpStream>,
    layer: Option<Box<dyn SecurityLayer>>,
    /// Bytes that have come through the security layer, and are not yet returned as a frame.
    unwrapped: BytesMut,
    client_id: [u8; 16],
    next_call: i32,
    pub is_usable: bool,
}

impl Connection {
    pub async fn dial(address: &str) -> Result<Self, Error> {
        let mut stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        stream.write_all(PREAMBLE).await?;
        let mut client_id = [0; 16];
        getrandom::fill(&mut client_id).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self {
            stream: BufReader::new(stream),
            layer: None,
            unwrapped: BytesMut::new(),
            client_id,
            next_call: 0,
            is_usable: true,
        })
    }

    pub async fn send_sasl(&mut self, message: &Sasl) -> Result<(), Error> {
        let frame = encode_frame(SASL_CALL, &[], &message.encode_length_delimited_to_vec());
        Ok(self.stream.write_all(&frame).await?)
    }

    pub async fn receive_sasl(&mut self) -> Result<Sasl, Error> {
        let frame = self.read_frame().await?;
        self.decode_reply(frame, SASL_CALL)
    }

    /// Ends the handshake. The server does not reply to this.
    pub async fn begin(
        &mut self,
        layer: Option<Box<dyn SecurityLayer>>,
        context: &ConnectionContext,
    ) -> Result<(), Error> {
        self.layer = layer;
        self.send(CONTEXT_CALL, &context.encode_length_delimited_to_vec()).await
    }

    pub async fn call<Reply: Message + Default>(
        &mut self,
        protocol: &str,
        method: &str,
        request: &impl Message,
    ) -> Result<Reply, Error> {
        let id = self.next_call;
        self.next_call = id.checked_add(1).unwrap_or(0);
        let header = MethodHeader { method: method.to_owned(), protocol: protocol.to_owned(), version: 1 };
        let body =
            [header.encode_length_delimited_to_vec(), request.encode_length_delimited_to_vec()].concat();
        self.send(id, &body).await?;
        match self.receive().await {
            Ok(frame) => self.decode_reply(frame, id),
            Err(error) => {
                self.is_usable = false;
                Err(error)
            }
        }
    }

    async fn send(&mut self, id: i32, body: &[u8]) -> Result<(), Error> {
        let frame = encode_frame(id, &self.client_id, body);
        let Some(layer) = &mut self.layer else { return Ok(self.stream.write_all(&frame).await?) };
        let tokens =
            frame.chunks(WRAP_BYTES).map(|chunk| layer.wrap(chunk)).collect::<Result<Vec<_>, _>>()?;
        for token in tokens {
            self.send_sasl(&Sasl { state: State::Wrap.into(), token: Some(token), offers: Vec::new() })
                .await?;
        }
        Ok(())
    }

    async fn receive(&mut self) -> Result<Bytes, Error> {
        while self.layer.is_some() {
            if let Some(frame) = self.take_unwrapped_frame()? {
                return Ok(frame);
            }
            let wrapped = self.receive_sasl().await?;
            if let Some(layer) = &mut self.layer {
                self.unwrapped.extend(layer.unwrap(wrapped.token())?);
            }
        }
        self.read_frame().await
    }

    /// Returns `None` until a whole frame has been unwrapped.
    fn take_unwrapped_frame(&mut self) -> io::Result<Option<Bytes>> {
        let Some(&prefix) = self.unwrapped.first_chunk::<LENGTH_BYTES>() else { return Ok(None) };
        let length = checked_length(u32::from_be_bytes(prefix))?;
        if self.unwrapped.len() < LENGTH_BYTES + length {
            return Ok(None);
        }
        self.unwrapped.advance(LENGTH_BYTES);
        Ok(Some(self.unwrapped.split_to(length).freeze()))
    }

    async fn read_frame(&mut self) -> Result<Bytes, Error> {
        let length = checked_length(self.stream.read_u32().await?)?;
        let mut frame = vec![0; length];
        self.stream.read_exact(&mut frame).await?;
        Ok(frame.into())
    }

    fn decode_reply<Reply: Message + Default>(&mut self, mut frame: Bytes, id: i32) -> Result<Reply, Error> {
        let header = ReplyHeader::decode_length_delimited(&mut frame)?;
        if header.outcome() == Outcome::Fatal {
            self.is_usable = false;
        }
        match header.outcome() {
            Outcome::Success if header.call_id == id.cast_unsigned() => {
                Ok(Reply::decode_length_delimited(frame)?)
            }
            Outcome::Success => Err(io::Error::other("it answered another call").into()),
            Outcome::Error | Outcome::Fatal => Err(Error::remote(&header.exception, &header.message)),
        }
    }
}

fn encode_frame(call_id: i32, client_id: &[u8], body: &[u8]) -> Vec<u8> {
    let retry_count = if call_id < 0 { -1 } else { 0 };
    let header =
        CallHeader { kind: PROTOBUF_KIND, operation: 0, call_id, client_id: client_id.into(), retry_count }
            .encode_length_delimited_to_vec();
    let length = (header.len() + body.len()) as u32;
    [length.to_be_bytes().as_slice(), &header, body].concat()
}

fn checked_length(length: u32) -> io::Result<usize> {
    if length > MAX_FRAME_BYTES {
        return Err(io::Error::other("it does not speak Hadoop's IPC, so that may be its web port"));
    }
    Ok(length as usize)
}
