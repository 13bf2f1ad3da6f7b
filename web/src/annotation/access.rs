//! Who may use the page, and whose name goes beside an answer.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Mutex;

use anyhow::Result;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use cctop::active::check_name;
use cctop_common::cache::cache_folder;
use cctop_common::net::origin;
use cctop_common::{Digest, InputError, names};
use cctop_proto::Token;
use tempfile::NamedTempFile;

use super::options::PageOptions;

const MIN_TOKEN_LENGTH: usize = 16;
const TOKEN_LENGTH: usize = 32;
const SECRET_FILE: &str = "page-secret";

pub struct PageAccess {
    pub token: String,
    guard: Token,
    /// Whether the page answers only as localhost, since nothing says that it is shared.
    is_private: bool,
    /// The name of whoever started the program, until their page has come.
    owner: Mutex<Option<Owner>>,
}

struct Owner {
    name: String,
    /// Whether it comes from `--by`, and is not merely a login.
    is_given: bool,
}

impl PageAccess {
    /// The `pairs` file must exist.
    pub fn new(options: &PageOptions, pairs: &Path, is_loopback: bool) -> Result<Self> {
        let given = (options.token.clone()).or_else(|| std::env::var("CCTOP_PAGE_TOKEN").ok());
        let fits_a_link = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if let Some(token) = &given
            && (token.len() < MIN_TOKEN_LENGTH || !token.chars().all(fits_a_link))
        {
            let hint = format!("use {MIN_TOKEN_LENGTH} or more letters, digits, `-`, `_` and `.`");
            return Err(
                InputError::new("the page's token is too weak or fits no link", hint).into(),
            );
        }
        let is_private = is_loopback && given.is_none();
        let token = match given {
            Some(token) => token,
            None => {
                // The same command makes the same token, so that an open page outlives a restart.
                let secret = (is_private && !options.framed)
                    .then(lasting_secret)
                    .flatten();
                let (secret, pairs) = (secret.unwrap_or_else(new_secret), pairs.canonicalize()?);
                let digest = Digest::of(format!("{secret} {pairs:?} {:?}", options.by));
                digest.to_string()[..TOKEN_LENGTH].into()
            }
        };
        let name = (options.by.clone().filter(|_| is_loopback)).or_else(|| is_private.then(login));
        let is_given = options.by.is_some();
        Ok(Self {
            guard: Token::new(&token)?,
            token,
            is_private,
            owner: Mutex::new(name.map(|name| Owner { name, is_given })),
        })
    }

    pub fn admit(&self, headers: &HeaderMap) -> Result<(), (StatusCode, &'static str)> {
        let given = headers
            .get(header::AUTHORIZATION)
            .map(HeaderValue::as_bytes);
        if origin::is_from_another_site(headers) {
            Err((StatusCode::FORBIDDEN, "Other sites may not call this page."))
        } else if self.is_private && !origin::is_to_loopback(headers) {
            let why = "This page answers only as localhost. To share it, start cctop with --listen or --page-token.";
            Err((StatusCode::FORBIDDEN, why))
        } else if !self.guard.admits_header(given) {
            let why = "This page needs the whole link that cctop printed, with its token.";
            Err((StatusCode::UNAUTHORIZED, why))
        } else {
            Ok(())
        }
    }

    /// The name for a page that has `own` for this link, in a browser where `typed` was last typed.
    /// Only the first page on this machine is taken for the owner's. It keeps the name as its own.
    pub fn name(
        &self,
        headers: &HeaderMap,
        own: Option<String>,
        typed: Option<String>,
    ) -> Option<String> {
        let mut owner = self.owner.lock().expect("no holder panics");
        if let Some(name) = own {
            owner.take_if(|owner| names::same(&owner.name, &name));
            return Some(name);
        }
        match owner.take_if(|_| origin::is_to_loopback(headers)) {
            Some(owner) if owner.is_given || typed.is_none() => Some(owner.name),
            _ => typed,
        }
    }
}

/// Other users can see a browser's arguments, so it is given a private file that leads to the link.
pub fn open_in_browser(link: &str, port: u16) -> Result<()> {
    let folder = cache_folder()?;
    let path = std::path::absolute(folder.join(format!("page-{port}.html")))?;
    let mut file = NamedTempFile::new_in(folder)?;
    writeln!(
        file,
        r#"<!doctype html><meta http-equiv="refresh" content="0; url={link}">"#
    )?;
    file.persist(&path)?;
    Ok(open::that_detached(path)?)
}

pub fn host_name() -> String {
    gethostname::gethostname().to_string_lossy().into_owned()
}

fn login() -> String {
    let user = std::env::var("USER").unwrap_or_default();
    check_name(&user).unwrap_or_else(|_| host_name())
}

fn new_secret() -> String {
    format!("{:032x}", rand::random::<u128>())
}

/// This user's, unless the cache cannot keep one from other users.
fn lasting_secret() -> Option<String> {
    let folder = cache_folder().ok()?;
    let path = folder.join(SECRET_FILE);
    let mut fresh = NamedTempFile::new_in(folder).ok()?;
    fresh.write_all(new_secret().as_bytes()).ok()?;
    let user = fresh.as_file().metadata().ok()?.uid();
    // An earlier secret stays.
    fresh.persist_noclobber(&path).ok();
    let file = File::open(path).ok()?;
    let found = file.metadata().ok()?;
    let is_private = found.uid() == user && found.mode() & 0o077 == 0;
    let secret = std::io::read_to_string(file).ok()?;
    (is_private && secret.len() >= TOKEN_LENGTH).then_some(secret)
}
