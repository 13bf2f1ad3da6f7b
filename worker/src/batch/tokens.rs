//! Texts as token ids, back to back.

use anyhow::{Result, anyhow, ensure};
use cctop_common::cleaning::Cleaner;
use cctop_common::model::EncoderSpec;
use cctop_common::word_counts::WordCounts;
use rayon::prelude::*;
use tokenizers::{Encoding, PostProcessor, Token};

/// No token is longer, so the rest of a huge text need not be read.
const MAX_BYTES_IN_A_TOKEN: usize = 400;

pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    cleaner: Option<Cleaner>,
    prompt: String,
    lower_case: bool,
    max_tokens: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Tokens {
    ids: Vec<u32>,
    ends: Vec<usize>,
    /// How many texts were longer than the limit.
    pub cut: usize,
    /// The words of each whole text, if the encoder counts them.
    pub words: WordCounts,
}

struct Tokenized {
    /// What the encoder reads, with its special tokens.
    ids: Vec<u32>,
    is_cut: bool,
    /// The tokens that words are counted in.
    whole: Option<Vec<u32>>,
}

impl Tokenizer {
    /// `vocabulary` is the number of rows in the encoder's table of words.
    pub fn new(file: &[u8], encoder: &EncoderSpec, vocabulary: usize) -> Result<Self> {
        let mut inner = tokenizers::Tokenizer::from_bytes(file)
            .map_err(|error| anyhow!("its tokenizer cannot be read: {error}"))?;
        ensure!(
            inner.get_vocab_size(true) <= vocabulary,
            "its tokenizer has more words than its weights"
        );
        // Some files ask for padding and a length of their own.
        inner
            .with_padding(None)
            .with_truncation(None)
            .map_err(|error| anyhow!(error))?;
        Ok(Self {
            inner,
            cleaner: encoder.cleaning.as_ref().map(Cleaner::new).transpose()?,
            prompt: encoder.prompt.clone(),
            lower_case: encoder.lower_case,
            max_tokens: encoder.max_tokens,
        })
    }

    pub fn append(&self, texts: &[String], tokens: &mut Tokens) -> Result<()> {
        let encoded: Vec<_> = texts.par_iter().map(|text| self.tokenize(text)).collect();
        for text in encoded {
            let Tokenized { ids, is_cut, whole } = text.map_err(|error| anyhow!(error))?;
            ensure!(!ids.is_empty(), "the tokenizer made no token of a text");
            tokens.push(&ids);
            tokens.cut += usize::from(is_cut);
            whole.inspect(|whole| tokens.words.push(whole));
        }
        Ok(())
    }

    fn tokenize(&self, text: &str) -> tokenizers::Result<Tokenized> {
        let cleaned = self.cleaner.as_ref().map(|cleaner| cleaner.clean(text));
        let own = self.ids(cleaned.as_ref().map_or(text, |cleaned| &cleaned.kept))?;
        let room = self.room();
        let start = own
            .iter()
            .take(room)
            .map(|&id| Token::new(id, String::new(), (0, 0)));
        let framed =
            self.inner
                .post_process(Encoding::from_tokens(start.collect(), 0), None, true)?;
        Ok(Tokenized {
            ids: framed.get_ids().into(),
            is_cut: own.len() > room,
            whole: match cleaned {
                Some(cleaned) if cleaned.whole == cleaned.kept => Some(own),
                Some(cleaned) => Some(self.ids(&cleaned.whole)?),
                None => None,
            },
        })
    }

    /// The tokens that the encoder reads of a text itself.
    fn room(&self) -> usize {
        let special = self
            .inner
            .get_post_processor()
            .map_or(0, |it| it.added_tokens(false));
        self.max_tokens.saturating_sub(special)
    }

    fn input(&self, text: &str) -> String {
        let text = self.prompt.clone()
            + &text[..text.floor_char_boundary(self.max_tokens * MAX_BYTES_IN_A_TOKEN)];
        if self.lower_case {
            text.to_lowercase()
        } else {
            text
        }
    }

    fn ids(&self, text: &str) -> tokenizers::Result<Vec<u32>> {
        Ok(self
            .inner
            .encode_fast(self.input(text), false)?
            .get_ids()
            .into())
    }

    /// How many bytes of the cleaned text the encoder reads, unless it reads all.
    pub fn cut(&self, text: &str) -> Result<Option<usize>> {
        let cleaned = self.cleaner.as_ref().map(|cleaner| cleaner.clean(text));
        let input = self.input(cleaned.as_ref().map_or(text, |cleaned| &cleaned.kept));
        let encoded = self
            .inner
            .encode(input, false)
            .map_err(|error| anyhow!(error))?;
        Ok((encoded.get_offsets().get(self.room()))
            .map(|(start, _)| start.saturating_sub(self.prompt.len())))
    }

    pub fn tokens(&self, texts: &[String]) -> Result<Tokens> {
        let mut tokens = Tokens::default();
        self.append(texts, &mut tokens)?;
        Ok(tokens)
    }
}

impl Tokens {
    pub fn push(&mut self, ids: &[u32]) {
        self.ids.extend_from_slice(ids);
        self.ends.push(self.ids.len());
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn of(&self, text: usize) -> &[u32] {
        let start = text
            .checked_sub(1)
            .map_or(0, |previous| self.ends[previous]);
        &self.ids[start..self.ends[text]]
    }

    /// Renumbers the ids that occur from 0, and returns what each was before.
    pub fn compact(&mut self) -> Vec<usize> {
        let mut renumbered = vec![None; self.ids.iter().max().map_or(0, |&most| most as usize + 1)];
        let mut used = Vec::new();
        for id in &mut self.ids {
            *id = *renumbered[*id as usize].get_or_insert_with(|| {
                used.push(*id as usize);
                used.len() as u32 - 1
            });
        }
        used
    }
}
