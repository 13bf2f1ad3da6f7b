//! Each text as a bag of words. A word is a token of the encoder's vocabulary, so nothing here spells a user's text.

use anyhow::{Result, ensure};

/// A token's id, and how often a text has it.
pub type WordCount = (u32, u32);

/// The counts of several texts, back to back.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WordCounts {
    counts: Vec<WordCount>,
    ends: Vec<usize>,
}

impl WordCounts {
    /// Adds a text that has these tokens.
    pub fn push(&mut self, tokens: &[u32]) {
        let mut sorted = tokens.to_vec();
        sorted.sort_unstable();
        let runs = sorted.chunk_by(|a, b| a == b);
        self.push_counted(runs.map(|run| (run[0], run.len() as u32)));
    }

    /// Adds a text whose `counts` are in the order of their ids.
    pub fn push_counted(&mut self, counts: impl IntoIterator<Item = WordCount>) {
        self.counts.extend(counts);
        self.ends.push(self.counts.len());
    }

    pub fn texts(&self) -> usize {
        self.ends.len()
    }

    /// A text's counts, in the order of their ids. A text past the last has none.
    pub fn of(&self, text: usize) -> &[WordCount] {
        let Some(&end) = self.ends.get(text) else {
            return &[];
        };
        let start = text.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.counts[start..end]
    }

    /// A blob of little-endian `u32`: for each text, its number of words, and then each id and count.
    pub fn to_bytes(&self) -> Vec<u8> {
        let numbers = (0..self.texts()).flat_map(|text| {
            let counts = self.of(text);
            let pairs = counts.iter().flat_map(|&(id, count)| [id, count]);
            std::iter::once(counts.len() as u32).chain(pairs)
        });
        numbers.flat_map(u32::to_le_bytes).collect()
    }

    /// Adds the texts of a blob from [`to_bytes`](Self::to_bytes).
    pub fn append_bytes(&mut self, blob: &[u8]) -> Result<()> {
        let mut numbers = blob.as_chunks().0.iter().copied().map(u32::from_le_bytes);
        while let Some(words) = numbers.next() {
            ensure!(
                numbers.len() / 2 >= words as usize,
                "the word counts are cut short"
            );
            self.push_counted((0..words).map_while(|_| numbers.next().zip(numbers.next())));
        }
        Ok(())
    }
}

#[test]
fn counts_come_back_from_their_blob() {
    let mut counts = WordCounts::default();
    [&[7, 2, 7][..], &[], &[1]]
        .iter()
        .for_each(|tokens| counts.push(tokens));
    assert_eq!(counts.of(0), [(2, 1), (7, 2)]);
    let (blob, mut read) = (counts.to_bytes(), WordCounts::default());
    read.append_bytes(&blob).unwrap();
    assert_eq!(read, counts);
    assert!(read.append_bytes(&blob[..blob.len() - 4]).is_err());
}
