//! Which topics are rising.
//!
//! A topic's texts in the last day, week or four weeks are compared with its share of the spans
//! before. Shares are not moved by overall growth or by an export that ends at noon, and every span
//! counts back from the last day, so each week holds each weekday once. The count is taken to be
//! negative binomial, as wide as the topic's own history shows, so a restless topic needs a larger rise.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};

/// The days in a span, and the most earlier spans that the last is compared with.
const SPANS: [(usize, usize); 3] = [(1, 28), (7, 12), (28, 6)];
/// Earlier days make no difference.
pub const HISTORY_DAYS: usize = 28 * 7;
/// The chance that noise alone makes any topic rise.
const FALSE_ALARMS: f64 = 0.02;
const LEAST_RATIO: f64 = 1.25;
const LEAST_TEXTS: f64 = 5.0;
/// Fewer spans, or fewer topics, say nothing of what is usual among them.
const FEW: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rise {
    pub topic: usize,
    /// The length of the span, which ends with the last day.
    pub days: usize,
    pub texts: u64,
    /// The texts that its earlier share would give.
    pub expected: f64,
    /// The chance of so many without a rise.
    pub chance: f64,
}

/// `daily` holds a row of counts for each topic, up to the last day. The most extra texts come first.
pub fn rising(daily: ArrayView2<u32>) -> Vec<Rise> {
    let level = FALSE_ALARMS / (daily.nrows() * SPANS.len()) as f64;
    let histories = SPANS.map(|(days, earlier)| (days, latest_spans(daily, days, earlier + 1)));
    let measured: Vec<(usize, Array1<f64>)> = (histories.iter())
        .filter(|(_, spans)| spans.ncols() > FEW)
        .map(|(days, spans)| (*days, unrest_of(spans.slice(s![.., ..-1]))))
        .collect();
    let mut rises = Vec::new();
    for (days, spans) in histories.iter().filter(|(_, spans)| spans.ncols() > 1) {
        // A day shares the unrest of its week. Without a history of weeks, that of days averages out over one.
        let mut unrest = Array1::<f64>::zeros(daily.nrows());
        let first = measured.partition_point(|(length, _)| length <= days);
        for (length, own) in &measured[first.saturating_sub(1)..] {
            let share = (*length as f64 / *days as f64).min(1.0);
            unrest.zip_mut_with(own, |most, own| *most = most.max(share * own));
        }
        let (before, last) = (spans.slice(s![.., ..-1]), spans.slice(s![.., -1]));
        let found = compare(before, last, unrest.view(), *days);
        rises.extend(found.into_iter().filter(|rise| rise.chance < level));
    }
    rises.sort_by(|a, b| a.topic.cmp(&b.topic).then(a.chance.total_cmp(&b.chance)));
    rises.dedup_by_key(|rise| rise.topic);
    let extra = |rise: &Rise| rise.texts as f64 - rise.expected;
    rises.sort_by(|a, b| extra(b).total_cmp(&extra(a)));
    rises
}

/// Topics × spans: the last `count` whole spans that have any text.
fn latest_spans(daily: ArrayView2<u32>, days: usize, count: usize) -> Array2<f64> {
    let whole = daily.slice(s![.., daily.ncols() % days..]);
    let sums: Vec<Array1<f64>> = (whole.axis_chunks_iter(Axis(1), days))
        .map(|span| span.mapv(f64::from).sum_axis(Axis(1)))
        .filter(|span| span.sum() > 0.0)
        .collect();
    let sums = &sums[sums.len().saturating_sub(count)..];
    Array2::from_shape_fn((daily.nrows(), sums.len()), |(topic, span)| {
        sums[span][topic]
    })
}

/// The squared coefficient by which each topic's share varies beyond what sampling explains.
fn unrest_of(spans: ArrayView2<f64>) -> Array1<f64> {
    let totals = spans.sum_axis(Axis(0));
    let own = spans.map_axis(Axis(1), |counts| {
        let (mut excess, mut size) = (0.0, 0.0);
        for (counts, totals) in counts.windows(2).into_iter().zip(totals.windows(2)) {
            let share = counts.sum() / totals.sum();
            if share > 0.0 {
                // Noise falls as often as it climbs. Counting only falls, twice, keeps a rise from hiding itself.
                let fall = (counts[0] / totals[0] - counts[1] / totals[1]).max(0.0);
                let inverse = totals[0].recip() + totals[1].recip();
                excess += 2.0 * fall * fall / (share * inverse) - 1.0;
                size += 2.0 * share / inverse;
            }
        }
        (excess / f64::max(size, 1.0)).max(0.0)
    });
    // A short history can look calm by luck, so no topic counts as calmer than the typical one.
    let means = spans.mean_axis(Axis(1)).expect("there are spans");
    let typical = median_of_large(own.view(), means.view()).unwrap_or(0.0);
    own.mapv(|own| own.max(typical))
}

/// The topics whose `last` count is well above what the spans `before` it lead one to expect.
fn compare(
    before: ArrayView2<f64>,
    last: ArrayView1<f64>,
    unrest: ArrayView1<f64>,
    days: usize,
) -> Vec<Rise> {
    // Half a text keeps a topic that had none possible.
    let earlier = before.sum_axis(Axis(1)) + 0.5;
    let by_share = &earlier * (last.sum() / before.sum());
    // When a large topic shrinks, every other share grows, and none of those has risen.
    let common = median_of_large((&last / &by_share).view(), by_share.view());
    let expected = by_share * common.unwrap_or(1.0).max(1.0);
    let stands_out = |&topic: &usize| last[topic] >= LEAST_TEXTS.max(LEAST_RATIO * expected[topic]);
    let rise = |topic: usize| {
        let doubt = unrest[topic] / before.ncols() as f64 + earlier[topic].recip();
        let texts = last[topic] as u64;
        Rise {
            topic,
            days,
            texts,
            expected: expected[topic],
            chance: upper_tail(texts, expected[topic], unrest[topic] + doubt),
        }
    };
    (0..last.len()).filter(stands_out).map(rise).collect()
}

/// Over the topics whose `sizes` are large enough to tell, if there are a few.
fn median_of_large(values: ArrayView1<f64>, sizes: ArrayView1<f64>) -> Option<f64> {
    let large = (values.iter().zip(sizes)).filter(|(_, size)| **size >= LEAST_TEXTS);
    let mut values: Vec<f64> = large.map(|(value, _)| *value).collect();
    values.sort_by(f64::total_cmp);
    (values.len() >= FEW).then(|| values[values.len() / 2])
}

/// The chance of `count` or more, from a negative binomial whose variance is `mean + spread · mean²`.
fn upper_tail(count: u64, mean: f64, spread: f64) -> f64 {
    let shape = spread.recip();
    let step = |from: u64| (from as f64 + shape) / (from + 1) as f64 * mean / (mean + shape);
    let steps_up: f64 = (0..count).map(|from| step(from).ln()).sum();
    let (mut term, mut tail) = ((steps_up - shape * (mean * spread).ln_1p()).exp(), 0.0);
    for from in count.. {
        tail += term;
        term *= step(from);
        if term <= 1e-12 * tail {
            break;
        }
    }
    tail
}

#[test]
fn the_tail_is_scipys() {
    // scipy.stats.nbinom.sf(count - 1, 1 / spread, 1 / (1 + mean * spread))
    for (count, mean, spread, expected) in [
        (5, 0.1, 2.0, 3.41140101e-05),
        (60, 12.0, 0.05, 3.96572508e-12),
        (130000, 100000.0, 0.004, 6.69867041e-06),
    ] {
        let tail = upper_tail(count, mean, spread);
        assert!((tail / expected - 1.0).abs() < 1e-6, "{count}: {tail}");
    }
}
