//! From a folder or a URL to its objects.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::local::LocalFileSystem;
use object_store::memory::InMemory;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreScheme, RetryConfig};
use url::Url;

use super::Objects;
use super::timeouts::Connector;
use crate::InputError;

impl Objects {
    /// Credentials come from each cloud's usual environment variables.
    pub fn open(location: &str) -> Result<Self, InputError> {
        let opened = match location.contains("://") {
            true => Self::at_url(location),
            false => Self::in_folder(Path::new(location)),
        };
        opened.map_err(|error| {
            InputError::new(
                format!("cannot open the store: {error:#}"),
                "give a folder, s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or az://CONTAINER/PREFIX",
            )
        })
    }

    /// For a URL that another machine gave, whose folder must not be made anew here.
    pub fn open_existing(url: &str) -> Result<Self, InputError> {
        let folder = Url::parse(url)
            .ok()
            .filter(|url| url.scheme() == "file")
            .and_then(|url| url.to_file_path().ok());
        match folder.filter(|folder| !folder.join("v1").is_dir()) {
            Some(folder) => Err(InputError::new(
                format!(
                    "the coordinator's store, `{}`, is not on this machine",
                    folder.display()
                ),
                "mount it, pass --store if it is mounted elsewhere, or give the coordinator an object store",
            )),
            None => Self::open(url),
        }
    }

    pub fn in_folder(folder: &Path) -> Result<Self> {
        let open = || -> Result<_> {
            // It holds users' texts.
            let mut builder = std::fs::DirBuilder::new();
            std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700)
                .recursive(true)
                .create(folder)?;
            let folder = folder.canonicalize()?;
            let url = Url::from_file_path(&folder).ok().context("it has no URL")?;
            let files = LocalFileSystem::new_with_prefix(&folder)?.with_fsync(true);
            Ok(Self::new(files, url.into(), Some(folder)))
        };
        open().with_context(|| format!("cannot use the folder `{}`", folder.display()))
    }

    /// A folder that is only a cache. Its small results are not synced to the disk, which would be half of a short job's
    /// time. Whatever a power cut damages is found by its hash, and is computed again.
    pub fn in_cache(folder: &Path) -> Result<Self> {
        let mut objects = Self::in_folder(folder)?;
        objects.unsynced = Some(Arc::new(LocalFileSystem::new_with_prefix(folder)?));
        Ok(objects)
    }

    pub fn in_memory() -> Self {
        Self::new(InMemory::new(), "memory://".into(), None)
    }

    fn at_url(location: &str) -> Result<Self> {
        let url = Url::parse(location)?;
        // Workers are told the URL, and logs show it.
        ensure!(
            url.password().is_none() && url.query().is_none(),
            "its URL may hold no password or query; put credentials in the environment"
        );
        let (scheme, prefix) = ObjectStoreScheme::parse(&url)?;
        // We retry for ourselves, so that we can say why we wait.
        let retry = RetryConfig {
            max_retries: 1,
            ..RetryConfig::default()
        };
        let bucket: Box<dyn ObjectStore> = match scheme {
            ObjectStoreScheme::Local => {
                return Self::in_folder(&url.to_file_path().ok().context("it is not a path")?);
            }
            ObjectStoreScheme::AmazonS3 => {
                let builder = AmazonS3Builder::from_env().with_url(location);
                let builder = builder.with_http_connector(Connector);
                Box::new(builder.with_retry(retry).build()?)
            }
            ObjectStoreScheme::GoogleCloudStorage => {
                let builder = GoogleCloudStorageBuilder::from_env().with_url(location);
                let builder = builder.with_http_connector(Connector);
                Box::new(builder.with_retry(retry).build()?)
            }
            ObjectStoreScheme::MicrosoftAzure => {
                let builder = MicrosoftAzureBuilder::from_env().with_url(location);
                let builder = builder.with_http_connector(Connector);
                Box::new(builder.with_retry(retry).build()?)
            }
            _ => bail!("`{}://` is not a kind of store", url.scheme()),
        };
        Ok(Self::new(
            PrefixStore::new(bucket, prefix),
            location.into(),
            None,
        ))
    }
}
