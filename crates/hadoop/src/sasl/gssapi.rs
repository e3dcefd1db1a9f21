//! The few GSS-API calls (RFC 2744) that Kerberos takes.
//!
//! MIT's library is loaded on first use, so that only a client of a Kerberos cluster needs it,
//! and every kind of ticket cache that `kinit` fills will do.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use libloading::Library;

const LIBRARY_NAME: &str = "libgssapi_krb5.so.2";
const CONTINUE_NEEDED: u32 = 1;
const ERROR_BITS: u32 = 0xffff_0000;
const INITIATE: c_int = 1;
/// These say which of the two statuses `gss_display_status` is to describe.
const MAJOR_STATUS: c_int = 1;
const MINOR_STATUS: c_int = 2;
/// These ask for mutual authentication, replay and sequence checks, privacy and integrity.
const CONTEXT_FLAGS: u32 = 2 | 4 | 8 | 16 | 32;

static LIBRARY: LazyLock<Result<Library, String>> = LazyLock::new(|| {
    // SAFETY: this is the system's Kerberos library, whose initializers ask nothing of the caller.
    unsafe { Library::new(LIBRARY_NAME) }
        .map_err(|_| format!("cannot load {LIBRARY_NAME}, which is part of MIT Kerberos"))
});

type Handle = *mut c_void;

#[repr(C)]
struct Buffer {
    length: usize,
    bytes: *const u8,
}

#[repr(C)]
struct Store {
    count: u32,
    pairs: *const [*const c_char; 2],
}

/// Calls a function of the library, which returns a major status and takes a place for the minor one first.
macro_rules! call {
    ($name:ident($($value:expr => $type:ty),*)) => {
        // The closure keeps a `?` from returning out of the caller.
        (|| -> Result<(u32, u32), String> {
            let library = LIBRARY.as_ref().map_err(String::clone)?;
            let mut minor = 0;
            // SAFETY: each use spells out the function's C signature, and its pointers outlive the call.
            let major = unsafe {
                let function = library
                    .get::<unsafe extern "C" fn(*mut u32, $($type),*) -> u32>(stringify!($name))
                    .map_err(|_| format!("{LIBRARY_NAME} lacks {}", stringify!($name)))?;
                function(&raw mut minor, $($value),*)
            };
            Ok((major, minor))
        })()
    };
}

impl Buffer {
    const EMPTY: Self = Self { length: 0, bytes: null() };

    fn lend(bytes: &[u8]) -> Self {
        Self { length: bytes.len(), bytes: bytes.as_ptr() }
    }

    /// Copies and frees a buffer that the library has filled.
    fn take(mut self) -> Vec<u8> {
        if self.bytes.is_null() {
            return Vec::new();
        }
        // SAFETY: the library has allocated `length` bytes there, which are freed only below.
        let bytes = unsafe { std::slice::from_raw_parts(self.bytes, self.length) }.to_vec();
        _ = call!(gss_release_buffer(&raw mut self => *mut Buffer));
        bytes
    }
}

/// Returns the major status of a success, or the library's words for a failure.
fn check((major, minor): (u32, u32)) -> Result<u32, String> {
    if major & ERROR_BITS == 0 {
        return Ok(major);
    }
    let (code, kind) = if minor == 0 { (major, MAJOR_STATUS) } else { (minor, MINOR_STATUS) };
    let mut more = 0;
    let mut text = Buffer::EMPTY;
    call!(gss_display_status(code => u32, kind => c_int, null_mut() => Handle, &raw mut more => *mut u32, &raw mut text => *mut Buffer))?;
    Err(String::from_utf8_lossy(&text.take()).into_owned())
}

/// Defines a type that owns one of the library's handles, and releases it when dropped.
macro_rules! handle {
    ($type:ident, $release:ident $(, $value:expr => $extra:ty)?) => {
        pub struct $type(Handle);

        // SAFETY: a handle belongs to no thread, and has one owner.
        unsafe impl Send for $type {}

        impl Drop for $type {
            fn drop(&mut self) {
                _ = call!($release(&raw mut self.0 => *mut Handle $(, $value => $extra)?));
            }
        }
    };
}

handle!(Name, gss_release_name);
handle!(Credential, gss_release_cred);
handle!(SecurityContext, gss_delete_sec_context, null_mut() => *mut Buffer);

impl Name {
    pub fn of_principal(principal: &str) -> Result<Self, String> {
        let text = Buffer::lend(principal.as_bytes());
        let mut name = Self(null_mut());
        check(
            call!(gss_import_name(&raw const text => *const Buffer, null_mut() => Handle, &raw mut name.0 => *mut Handle))?,
        )?;
        Ok(name)
    }
}

impl Credential {
    /// With no `principal` and no `store`, this finds the user's default ticket.
    pub fn acquire(principal: Option<&Name>, store: &[[&CStr; 2]]) -> Result<Self, String> {
        let pairs: Vec<_> = store.iter().map(|pair| pair.map(CStr::as_ptr)).collect();
        let store = Store { count: pairs.len() as u32, pairs: pairs.as_ptr() };
        let store = if pairs.is_empty() { null() } else { &raw const store };
        let name = principal.map_or(null_mut(), |name| name.0);
        let mut credential = Self(null_mut());
        check(call!(gss_acquire_cred_from(
            name => Handle, u32::MAX => u32, null_mut() => Handle, INITIATE => c_int, store => *const Store,
            &raw mut credential.0 => *mut Handle, null_mut() => *mut Handle, null_mut() => *mut u32
        ))?)?;
        Ok(credential)
    }

    /// Asking for the principal makes the library fetch a keytab's ticket. An expired ticket is an error.
    pub fn principal(&self) -> Result<String, String> {
        let mut name = Name(null_mut());
        let mut text = Buffer::EMPTY;
        let mut seconds_left = 0;
        check(call!(gss_inquire_cred(
            self.0 => Handle, &raw mut name.0 => *mut Handle, &raw mut seconds_left => *mut u32,
            null_mut() => *mut c_int, null_mut() => *mut Handle
        ))?)?;
        check(
            call!(gss_display_name(name.0 => Handle, &raw mut text => *mut Buffer, null_mut() => *mut Handle))?,
        )?;
        let principal = String::from_utf8_lossy(&text.take()).into_owned();
        if seconds_left == 0 { Err(format!("the ticket of {principal} has expired")) } else { Ok(principal) }
    }
}

impl SecurityContext {
    pub fn new() -> Self {
        Self(null_mut())
    }

    /// Returns the token to send, and whether both sides are authenticated.
    pub fn step(
        &mut self,
        credential: &Credential,
        server: &Name,
        token: &[u8],
    ) -> Result<(Vec<u8>, bool), String> {
        let input = Buffer::lend(token);
        let mut output = Buffer::EMPTY;
        let status = call!(gss_init_sec_context(
            credential.0 => Handle, &raw mut self.0 => *mut Handle, server.0 => Handle, null_mut() => Handle,
            CONTEXT_FLAGS => u32, 0 => u32, null_mut() => Handle, &raw const input => *const Buffer,
            null_mut() => *mut Handle, &raw mut output => *mut Buffer, null_mut() => *mut u32, null_mut() => *mut u32
        ))?;
        let output = output.take();
        Ok((output, check(status)? & CONTINUE_NEEDED == 0))
    }

    pub fn wrap(&mut self, plain: &[u8], encrypt: bool) -> Result<Vec<u8>, String> {
        let input = Buffer::lend(plain);
        let mut output = Buffer::EMPTY;
        check(call!(gss_wrap(
            self.0 => Handle, encrypt.into() => c_int, 0 => u32, &raw const input => *const Buffer,
            null_mut() => *mut c_int, &raw mut output => *mut Buffer
        ))?)?;
        Ok(output.take())
    }

    pub fn unwrap(&mut self, wrapped: &[u8]) -> Result<Vec<u8>, String> {
        let input = Buffer::lend(wrapped);
        let mut output = Buffer::EMPTY;
        let status = call!(gss_unwrap(
            self.0 => Handle, &raw const input => *const Buffer, &raw mut output => *mut Buffer,
            null_mut() => *mut c_int, null_mut() => *mut u32
        ))?;
        let output = output.take();
        if check(status)? == 0 { Ok(output) } else { Err("a message came twice or out of turn".to_owned()) }
    }
}
