//! The loop that grouping and choosing share: cut pieces, group them, place the texts, refit the space.

use ndarray::{Array2, ArrayView2, Axis};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use crate::beliefs::{Belief, heed_answers, heed_labels};
use crate::calibration::{USUAL_SLIP, fit_prior};
use crate::evidence::Evidence;
use crate::linalg::{group_centres, map_dots, nearest, normalize_rows, row};
use crate::partition::Partition;
use crate::pieces::Pieces;
use crate::space::{Lens, Neighbours};
use crate::spread::spread;
use crate::testimony::{Testimony, name_topics};
use crate::ties::{Prior, Regression, geometric_ties};

/// The most texts that are compared with each other.
const MAX_SAMPLE: usize = 15_000;

/// A bounded sample of the texts, and what has been learnt about it so far.
pub(crate) struct Survey {
    /// The sampled rows. A *text* is a place in this list.
    pub rows: Vec<usize>,
    text_of_row: Vec<Option<usize>>,
    sample: Array2<f32>,
    /// Centred unit vectors, on which no answer has had an effect.
    plain: Array2<f32>,
    lens: Lens,
    seen: Array2<f32>,
    neighbours: Neighbours,
    doubt: Vec<f32>,
    prior: Prior,
    pub slip: f32,
    rng: ChaCha8Rng,
}

/// The sample cut into pieces, grouped as far as the answers confirm.
pub(crate) struct Draft {
    pub pieces: Pieces,
    pub partition: Partition,
    pub piece_of_row: Vec<usize>,
    label_of_piece: Vec<Option<usize>>,
    regression: Regression,
}

impl Survey {
    /// Samples the `anchors` and the first other rows.
    pub fn new(vectors: ArrayView2<f32>, anchors: &[usize], seed: u64) -> Self {
        let others = (0..vectors.nrows()).filter(|row| anchors.binary_search(row).is_err());
        let mut rows: Vec<usize> = anchors
            .iter()
            .copied()
            .chain(others)
            .take(MAX_SAMPLE)
            .collect();
        rows.sort_unstable();
        let mut text_of_row = vec![None; vectors.nrows()];
        for (text, &row) in rows.iter().enumerate() {
            text_of_row[row] = Some(text);
        }
        let sample = vectors
            .select(Axis(0), &rows)
            .as_standard_layout()
            .into_owned();
        let mut plain = &sample - &sample.mean_axis(Axis(0)).expect("at least one text");
        normalize_rows(&mut plain);
        let lens = Lens::fit(
            sample.view(),
            &vec![0; rows.len()],
            20.0_f32,
            128.0_f32 as usize,
        );
        let seen = lens.view(sample.view());
        Self {
            neighbours: Neighbours::find(seen.view()),
            doubt: vec![1.0; rows.len()],
            prior: Prior::default(),
            slip: USUAL_SLIP,
            rng: ChaCha8Rng::seed_from_u64(seed),
            rows,
            text_of_row,
            sample,
            plain,
            lens,
            seen,
        }
    }

    /// Cuts a piece around each anchor and `free` more, and groups them on the evidence.
    pub fn draft(
        &mut self,
        vectors: ArrayView2<f32>,
        evidence: &Evidence,
        anchors: &[usize],
        free: usize,
    ) -> Draft {
        let anchors: Vec<usize> = anchors
            .iter()
            .filter_map(|&row| self.text_of_row[row])
            .collect();
        let smooth = self.neighbours.smooth(&self.seen);
        let pieces = Pieces::cut(
            &self.seen,
            &smooth,
            &anchors,
            free,
            &self.doubt,
            &mut self.rng,
        );
        let piece_of_row = self.piece_of_rows(vectors, &pieces);
        let anchor_rows: Vec<usize> = anchors.iter().map(|&text| self.rows[text]).collect();
        let testimony = Testimony::gather(evidence, &piece_of_row, &anchor_rows, pieces.len());
        let judged = testimony.judged.clone();

        let mut speakers = group_centres(self.plain.view(), &pieces.of_text, pieces.len());
        if pieces.anchored > 0 {
            speakers = self.plain.select(Axis(0), &pieces.speakers);
        }
        let regression = Regression::new(
            speakers.view(),
            (0..pieces.len()).filter(|&piece| judged[piece]).collect(),
        );
        let mut ties = geometric_ties(pieces.vectors.view(), speakers.view(), &regression);
        for (near, &a) in self.neighbours.0.iter().zip(&pieces.of_text) {
            for b in near.iter().map(|&other| pieces.of_text[other]) {
                ties[[a, b]].links += 0.5 / near.len() as f32;
                ties[[b, a]].links += 0.5 / near.len() as f32;
            }
        }
        let mut partition = Partition::new(ties, pieces.sizes.clone(), judged, self.prior);
        self.slip = testimony.slip(&partition).unwrap_or(self.slip);
        testimony.apply(&mut partition, self.slip);
        self.prior = fit_prior(&partition);
        partition.prior = self.prior;
        Draft {
            pieces,
            partition,
            piece_of_row,
            label_of_piece: testimony.label_of_piece,
            regression,
        }
    }

    /// Rows outside the sample join the nearest piece.
    fn piece_of_rows(&self, vectors: ArrayView2<f32>, pieces: &Pieces) -> Vec<usize> {
        let outside = match self.rows.len() < vectors.nrows() {
            true => nearest(self.lens.view(vectors).view(), pieces.vectors.view()),
            false => Vec::new(),
        };
        (self.text_of_row.iter().enumerate())
            .map(|(row, text)| text.map_or_else(|| outside[row].0, |text| pieces.of_text[text]))
            .collect()
    }

    /// Every row's belief, given the topic of each piece. Also refits the space to those topics.
    pub fn place(
        &mut self,
        vectors: ArrayView2<f32>,
        evidence: &Evidence,
        draft: &Draft,
        topics: &Partition,
    ) -> Vec<Belief> {
        let pieces = &draft.pieces;
        let (topic_of_piece, count) = topics.numbered();
        let start: Vec<usize> = pieces
            .of_text
            .iter()
            .map(|&piece| topic_of_piece[piece])
            .collect();
        let held = &pieces.speakers[..pieces.anchored];
        let chances = spread(&self.seen, &self.neighbours, &start, count, held);
        let predicted = draft
            .regression
            .predict(self.plain.view(), &topic_of_piece, count);
        let [_, centres, closest, regression, ..] = self.prior.0;
        let trust = (0.1_f32 * (centres + closest))
            .clamp(0.0, 1.0)
            .powf(1.0_f32);
        let (floor, rw) = (0.01_f32, 8.0_f32);
        let mut logits = chances.mapv_into(|chance| trust * (chance + floor).ln());
        logits.scaled_add(rw * regression.max(0.0), &predicted);
        let mut sampled: Vec<Belief> = (0..start.len())
            .map(|text| Belief::from_logits(row(&logits, text)))
            .collect();
        let mut is_held = vec![false; vectors.nrows()];
        for &text in held {
            sampled[text].favour(start[text], 1e5);
            is_held[self.rows[text]] = true;
        }

        let mut beliefs = if self.rows.len() < vectors.nrows() {
            let topic_of: Vec<usize> = sampled.iter().map(|belief| belief.best().0).collect();
            let centres = group_centres(self.seen.view(), &topic_of, count) * 20.0;
            map_dots(
                self.lens.view(vectors).view(),
                centres.view(),
                |_, logits| Belief::from_logits(logits),
            )
        } else {
            vec![Belief::default(); vectors.nrows()]
        };
        for (&row, belief) in self.rows.iter().zip(sampled) {
            beliefs[row] = belief;
        }
        let labelled = (topic_of_piece.iter().zip(&draft.label_of_piece))
            .filter_map(|(&topic, label)| Some((topic, (*label)?)));
        heed_labels(
            &mut beliefs,
            &is_held,
            evidence,
            &name_topics(labelled, count),
        );
        let slip = heed_answers(&mut beliefs, &is_held, evidence, self.slip);
        if pieces.anchored == 0 {
            self.slip = slip;
        }
        beliefs
    }

    /// Fits the space to the topics that the texts are now believed to have.
    pub fn refit(&mut self, beliefs: &[Belief]) {
        let (topic_of, sure): (Vec<usize>, Vec<f32>) =
            self.rows.iter().map(|&row| beliefs[row].best()).unzip();
        self.doubt = sure.iter().map(|sure| 1.0 + 0.1_f32 - sure).collect();
        self.lens = Lens::fit(self.sample.view(), &topic_of, 2.0_f32, 128.0_f32 as usize);
        self.seen = self.lens.view(self.sample.view());
    }

    /// Finds the neighbours again in the refitted space. This is the slowest step.
    pub fn relink(&mut self) {
        self.neighbours = Neighbours::find(self.seen.view());
    }

    pub fn doubts(&self) -> &[f32] {
        &self.doubt
    }
}
