//! Every tuned constant of this crate, grouped by job, with what it trades off.
//!
//! They are the same for every data set. After changing one, run `bench/accuracy.py` on the validation splits.

/// Calibration of a head's confidence, and of its threshold for unknown texts.
pub mod calibration {
    /// A text is unknown if it fits worse than all but this share of the training texts. A larger
    /// share catches more out-of-scope texts, and rejects more ordinary ones.
    pub const REJECTION_RATE: f64 = 0.01;
    /// A text that fits worse than all but this share of the training texts has
    /// [`POOR_FIT_ODDS`] of belonging to no topic.
    pub const POOR_FIT_SHARE: f64 = 0.05;
    /// Higher odds lower the confidence of out-of-scope texts, and of ordinary ones that fit
    /// poorly. CLINC150's out-of-scope texts helped to set them (`bench/phases.py`, `confidence`).
    pub const POOR_FIT_ODDS: f32 = 0.3;
}

/// How an update weighs the previous model against new answers, and what it holds out and records.
pub mod update {
    /// The log-odds that link a micro-cluster of known texts to its previous topic. They are less than one answer
    /// is worth.
    pub const KNOWN_JOINS: f32 = 2.5;
    /// The log-odds that part it from each other previous topic.
    pub const KNOWN_PARTS: f32 = 1.0;
    /// The log-odds that part a micro-cluster of novel texts from each previous topic.
    pub const NOVEL_PARTS: f32 = 1.5;
    /// A micro-cluster has a previous topic if it holds this share of the known texts that its size leads one to
    /// expect.
    pub const ENOUGH_KNOWN: f32 = 0.5;
    /// Without a label, fewer texts make no new topic.
    pub const MIN_TOPIC_TEXTS: usize = 3;
    /// By how many the new "different" answers must lead for known texts to leave as a topic, so that one wrong
    /// answer splits nothing.
    pub const SPLIT_LEAD: i32 = 2;
    /// A cluster is made of known texts if it has this share of those that its size leads one to expect.
    pub const KNOWN_SHARE: f32 = 0.4;
    /// A new label on this share of an old topic's texts is another word for that topic.
    pub const SYNONYM_SHARE: f32 = 0.33;
    /// An unsupervised model's topics give way once there are this many answers for each of them.
    pub const OUTWEIGHING_ANSWERS: usize = 2;
    /// The new answers that it takes to overrule old ones, so that no single wrong answer does.
    pub const MIN_OBJECTIONS: usize = 3;
    /// The share of the new answers inside a topic that must object too. It is low, because a topic of two halves
    /// still gets many a "same".
    pub const SHARE_INSIDE: f32 = 0.25;
    /// The share of those between two topics that must object.
    pub const SHARE_BETWEEN: f32 = 0.6;
    /// One in this many of a topic's unannotated texts is held out of training, to measure churn on.
    pub const HOLD_OUT_ONE_IN: usize = 15;
    /// The most texts that are held out. More would sharpen the churn, and leave less to train on.
    pub const MAX_HELD_OUT: usize = 500;
    /// The largest flows of texts between topics that a model records. It bounds `topics.json`.
    pub const MAX_FLOWS: usize = 100;
}

/// What a model keeps to describe each topic.
pub mod exemplars {
    /// The phrases of a topic: few enough to read at a glance.
    pub const PHRASES: usize = 8;
    /// The examples of a topic. So many exemplars are kept however long they are.
    pub const EXAMPLES: usize = 5;
    /// The most text that a model keeps, so that long documents do not swell its folder.
    pub const MAX_EXEMPLAR_BYTES: usize = 16 << 20;
    /// The nearest other topics that a namer is shown. More give it more contrast, and more to read.
    pub const NEIGHBOURING_TOPICS: usize = 3;
}

/// Spherical k-means.
pub mod kmeans {
    /// The most of Lloyd's iterations. Later ones move hardly any text.
    pub const MAX_ROUNDS: usize = 50;
    /// The rows that greedy k-means++ draws for each centre, of which the best is kept.
    pub const SEEDING_TRIALS: usize = 8;
    /// The runs of the k-means baseline, of which the best is kept. Each costs as much as the first.
    pub const RESTARTS: usize = 10;
}

/// How the texts are cut into micro-clusters, and how those are compared.
pub mod micro_clusters {
    /// The number of micro-clusters when there are no answers. It is enough for the topics of most corpora.
    pub const USUAL_MICRO_CLUSTERS: usize = 200;
    /// The most answered texts that get a micro-cluster each. All pairs of them are compared, so it bounds time and
    /// memory.
    pub const MAX_CONSTRAINED_POINTS: usize = 2_000;
    /// Up to this many answered texts all get a micro-cluster, however their pairs were drawn.
    pub const FEW_ROWS: usize = 200;
    /// Each class gets this many of those micro-clusters before the rest go to the classes by their size.
    pub const FIRST_OF_A_CLASS: usize = 5;
    /// Fewer "different" answers say too little about how their pairs were drawn.
    pub const ENOUGH_DIFFERENT: usize = 50;
    /// How fast the kernel for near pairs falls with the cosine. Higher is closer to single linkage.
    pub const NEAR_KERNEL_SHARPNESS: f32 = 15.0;
    /// The nearest micro-clusters, itself included, from which one's local density is measured.
    pub const DENSITY_NEIGHBOURS: usize = 6;
}

/// The share of "same" among random pairs, as it is estimated from pairs that were balanced.
pub mod sampling {
    /// The random pairs whose cosines are measured. Among many topics, few of them are very close.
    pub const PROBES: usize = 50_000;
    /// A pair is very close if it would be among this share of the "same" ones. With less, fewer "different" ones are.
    pub const CLOSEST_SAME: f32 = 0.3;
    /// At least this share of the very close random pairs is taken to be "same".
    pub const MIN_PRECISION: f32 = 0.5;
    /// That holds only if the encoder tells the topics apart, so it sets no higher share of "same" than this.
    pub const MAX_SHARE_BY_PRECISION: f32 = 0.1;
    /// By how many standard errors balanced pairs must be closer than random ones.
    pub const MIN_Z_SCORE: f32 = 3.5;
}

/// The neighbour graph, and the two ways in which topics are carried to unanswered texts.
pub mod graph {
    /// The neighbours of each text. More smooth out noise, and reach across the borders of small topics.
    pub const NEIGHBOURS: usize = 8;
    /// How many times a vector is averaged with its neighbours, with the same trade-off.
    pub const HOPS: usize = 2;
    /// The regression's penalty. A larger one fits wrong answers less, and right ones too.
    pub const RIDGE: f32 = 0.1;
    /// How fast the regression's kernel falls with the cosine. It is low, so that the kernel is nearly linear.
    pub const RBF_GAMMA: f32 = 1.5;
    /// The share of a text's probabilities that comes from the topics' centroids at each step of label propagation.
    /// It keeps a topic from flowing far along a chain of neighbours.
    pub const CENTRE_SHARE: f32 = 0.1;
    /// The share that comes from where the text started, which keeps the micro-clusters' evidence.
    pub const START_SHARE: f32 = 0.2;
    /// How many times the centroids are computed again. Each round costs a pass over all topics.
    pub const ROUNDS: usize = 2;
    /// The propagation steps in a round, and so how many links a topic can cross.
    pub const STEPS: usize = 3;
}

/// The words of the whole text.
pub mod words {
    /// A word in fewer texts is left out. It would gain little, and a model that held it could tell what they say.
    pub const MIN_TEXTS: usize = 5;
    /// Words count only if those that are left make up this share of the texts' words. In a smaller corpus, hardly
    /// any but filler are left, and they would mislead.
    pub const MIN_COVERAGE: f32 = 0.62;
    /// The most words that count. It bounds the head, which has a weight for each word and topic.
    pub const MAX_WORDS: usize = 12_000;
    /// A word in more texts has no say in which are neighbours. It bounds the search's time.
    pub const MAX_POSTINGS: usize = 1_000;
    /// The dimensions of latent semantic analysis. Fewer join more words, and lose fine distinctions.
    pub const LATENT_WIDTH: usize = 128;
    /// The passes over the texts that find those dimensions.
    pub const LATENT_ITERATIONS: usize = 3;
}

/// The Gaussian process that carries answered texts' topics to the others.
pub mod kernel {
    /// The weights of the plain vectors, the averaged vectors, the latent words, the words and noise, until answers
    /// refit them.
    pub const USUAL_WEIGHTS: [f32; 5] = [0.3, 0.6, 0.3, 0.5, 0.3];
    /// How many observations those are worth when there is one class. More keep a few answers from swinging them.
    pub const PRIOR_STRENGTH: f32 = 10.0;
    /// The updates of the weights at each refit. Each inverts a matrix.
    pub const LEARNING_STEPS: usize = 2;
    /// The most observations that the weights are fitted to. It bounds the time of those inversions.
    pub const MAX_LEARNT_FROM: usize = 800;
    /// How fast the vectors' kernels fall with the cosine. It is low, so that they are nearly linear.
    pub const GAMMA: f32 = 2.0;
    /// The weight of a text's own vector beside its neighbourhood's. Less smooths more, also across topics.
    pub const OWN_WEIGHT: f32 = 0.8;
    /// The factor that turns scores into logits, until answers refit it.
    pub const USUAL_SHARPNESS: f32 = 9.0;
    /// The range in which they may set it.
    pub const SHARPNESS_RANGE: (f32, f32) = (2.5, 25.0);
    /// The share of picks that are assumed to be as good as random, and how many picks that assumption is worth.
    pub const RANDOM_RATE_PRIOR: (f32, f32) = (0.03, 10.0);
}

/// The choice of picks.
pub mod picks {
    /// The texts among which a pick is chosen, and on which its worth is measured. Time grows with its square.
    pub const CANDIDATES: usize = 1_200;
    /// A text's doubt falls by a factor of e with this much margin between its two best scores.
    pub const DOUBT_SCALE: f32 = 0.15;
    /// A covariance under this share of a text's own variance counts as none. Many faint ones would add up to a
    /// preference for texts that resemble everything.
    pub const MIN_CORRELATION: f32 = 0.1;
    /// The queue is refitted when the picks have grown by a quarter, and by at least this many.
    pub const MIN_PICKS_BETWEEN_REFITS: usize = 25;
    /// The most texts that stand for a model's topics. It bounds the time of a refit.
    pub const MAX_MODEL_EXAMPLES: usize = 1_000;
    /// The texts that a pick places for each unit of its score, which makes it comparable with a pair.
    pub const TEXTS_PER_SCORE: f32 = 0.5;
    /// The words that a person reads in the list of topics.
    pub const WORDS_IN_THE_LIST: f32 = 15.0;
    /// The odds that a topic and the one that it is most often taken for are one, if an annotator has used both.
    pub const SYNONYM_ODDS: f32 = 0.002;
    /// The same if they have no annotator in common, since colleagues name one thing in two ways.
    pub const SYNONYM_ODDS_APART: f32 = 0.1;
    /// How often a pick is taken for the other topic if the two are one, and if they are only close.
    pub const CONFUSION_RATES: (f32, f32) = (0.55, 0.25);
}

/// The loop that infers topics: cut, cluster, assign, and refit the space.
pub mod inference {
    /// The most texts that are compared with each other. It bounds time, which grows with its square.
    pub const MAX_SAMPLE: usize = 15_000;
    /// The dimensions in which texts are compared. Fewer are faster, and lose fine distinctions.
    pub const WIDTH: usize = 128;
    /// The shrinkage of the whitening where answers fix the topics. More shrinkage whitens less.
    pub const ANSWERED_SHRINKAGE: f32 = 4.0;
    /// The same where topics are only guessed. Whitening by those would erase what parts two merged topics.
    pub const GUESSED_SHRINKAGE: f32 = 50.0;
    /// The log-odds that a merger needs when no answer confirms it. A wrong merger loses a whole topic.
    pub const MERGE_MARGIN: f32 = 0.7;
    /// Among picks, the log-odds that such a merger gains instead, since picks seek out the topics that are missing.
    pub const PICKED_MERGE_BONUS: f32 = 1.0;
    /// One "same" can join clusters that the vectors put far apart: its prior odds are at least this times the larger
    /// one's share of the texts.
    pub const ODDS_BY_SIZE: f32 = 3.0;
    /// A cluster without labels is a topic of its own if its size leads one to expect this many.
    pub const MISSING_LABELS: f32 = 6.0;
    /// The least uncertainty of a text when micro-clusters are placed, since even a sure text may hide a topic.
    pub const MIN_UNCERTAINTY: f32 = 0.25;
    /// The factor by which a text of a novel cluster attracts a micro-cluster more than others do.
    pub const NOVEL_UNCERTAINTY: f32 = 3.0;
    /// The odds with which an answered text stays in its micro-cluster's topic. No neighbour can outweigh them.
    pub const CONSTRAINED_POINT_ODDS: f32 = 1e7;
    /// The rounds of clustering and refitting the space. Each costs a search for neighbours.
    pub const LEARNING_ROUNDS: usize = 3;
    /// The further rounds whose results vote, so that no single cut decides.
    pub const VOTES: usize = 6;
    /// The micro-clusters for each expected topic. More are purer, and take more answers to join up.
    pub const MICRO_CLUSTERS_PER_TOPIC: usize = 5;
    /// A text's two likeliest topics share its training target by their chances to this power. More makes it one-hot.
    pub const TARGET_SHARPNESS: f32 = 1.3;
    /// The training weight of an answered text, whose topic is far surer than a pseudo-label.
    pub const CONSTRAINED_POINT_WEIGHT: f32 = 3.0;
    /// Two micro-clusters attract if more than this share of the votes put them together, and repel if fewer.
    pub const CONSENSUS_THRESHOLD: f32 = 0.45;
    /// The log-odds of a unanimous vote over none. They are so high that the vectors only break ties.
    pub const CONSENSUS_LOG_ODDS: f32 = 30.0;
    /// The most passes that move micro-clusters between clusters. It bounds time where moves go in circles.
    pub const MAX_SWEEPS: usize = 4;
    /// The odds of belonging elsewhere, for each of its micro-clusters, beyond which a cluster is folded into another.
    pub const FRAGMENT_ODDS: f32 = 0.8;
    /// The log-odds that a factor of e in texts is worth when the number of topics is given, so that small clusters
    /// merge first.
    pub const SIZE_LOG_ODDS: f32 = 2.0;
    /// The DP-means penalty for a topic, in log-odds, when there are no answers. A higher one gives fewer topics.
    pub const USUAL_PENALTY: f32 = 8.0;
    /// The range in which random answers may set that penalty, so that a few wrong ones cannot give absurd topics.
    pub const PENALTY_RANGE: (f32, f32) = (5.0, 60.0);
    /// The topics that are kept for each text. It bounds memory when there are many topics.
    pub const SHORTLIST: usize = 8;
    /// The passes of posterior propagation, and so the length of a chain of answers that can move a text.
    pub const BELIEF_PROPAGATION_SWEEPS: usize = 5;
}

/// How texts get their topics from the answered ones, and how many are expected to be right.
pub mod placement {
    /// The weight of label propagation beside the regression, where texts were answered about in pairs.
    pub const NEIGHBOURS_WITH_PAIRS: f32 = 0.5;
    /// The same where they have classes, for each share of the texts whose classes nobody has named yet.
    pub const NEIGHBOURS_WHILE_UNSEEN: f32 = 2.0;
    /// The factor on the logits from which accuracy is foretold. Picks are of typical texts, and so make the
    /// regression seem better than it is.
    pub const CAUTION: f32 = 0.9;
    /// A head is surer of a text whose class it was given, so the certainty of that text is raised to this power.
    pub const MEMORISED_POWER: f32 = 0.2;
    /// The share of the texts of unnamed classes that are expected to be wrong beyond what the logits say.
    pub const UNSEEN_ERRORS: f32 = 0.3;
}

/// The logistic model of whether two clusters are one topic, before any answer between them.
pub mod prior {
    /// The cosine at which two micro-clusters are usually about as likely to share a topic as not.
    pub const MIDPOINT: f32 = 0.6;
    /// The number of the model's features.
    pub const FEATURES: usize = 9;
    /// The prior mean of each feature's weight, and its standard deviation. The answers refit the weights.
    pub const FEATURE_WEIGHTS: [(f32, f32); FEATURES] = [
        (0.3, 1.0),  // a constant
        (9.0, 3.0),  // the cosine of the centres
        (4.0, 3.0),  // the cosine of the closest micro-clusters
        (1.5, 2.0),  // the regression's prediction
        (0.6, 0.5),  // shared neighbours
        (0.2, 0.4),  // the larger set's size
        (-1.0, 0.5), // the smaller set's size: the more micro-clusters, the likelier a topic of its own
        (-4.0, 4.0), // the larger set's crowding: in a dense region a high cosine means less
        (-2.0, 4.0), // the smaller set's crowding
    ];
}

/// What answers and labels are worth, and the checks on them.
pub mod constraints {
    /// The share of wrong answers that is assumed until the answers show another.
    pub const USUAL_NOISE_RATE: f32 = 0.03;
    /// How many answers that assumption is worth, so that the first contradiction does not swing the estimate.
    pub const NOISE_PRIOR_ANSWERS: f32 = 30.0;
    /// A micro-cluster's candidate clusters beyond this many likeliest hardly affect the fit of the prior.
    pub const MAX_CANDIDATES: usize = 40;
    /// Log-odds that no vector can outweigh.
    pub const DECISIVE_LOG_ODDS: f32 = 30.0;
    /// How often texts of two micro-clusters belong together if the micro-clusters do. It is under 1 because they
    /// are not pure.
    pub const SAME_WITHIN: f32 = 0.8;
    /// How often they belong together if the micro-clusters do not.
    pub const SAME_ACROSS: f32 = 0.02;
    /// By how many the "same" answers between two classes must lead for them to be one, so that no single wrong
    /// answer loses a class.
    pub const SYNONYM_LEAD: i32 = 2;
    /// The fewest answers that others must check for the noise rate to be reported. With fewer it is mostly its prior.
    pub const MIN_CHECKED: usize = 20;
    /// The most "same" answers along which an answer's end is moved, since each of them may be wrong.
    pub const MAX_CHAIN_LENGTH: usize = 6;
    /// The most pairs that are ranked to check that answers fit their texts. It bounds the check's time.
    pub const MAX_RANKED_PAIRS: usize = 1000;
    /// The random texts that each pair is ranked against, which give its rank to a hundredth.
    pub const RANDOM_TEXTS: usize = 100;
    /// Sound answers about most topics rank at least this high in an encoder's vectors.
    pub const USUAL_RANK: f64 = 0.65;
    /// Sound answers about topics that the encoder barely tells apart, such as TREC's, beat chance by this much.
    pub const HARD_TOPICS_LEAD: f64 = 0.09;
    /// The start of a text whose wording is compared. It bounds the work on long texts.
    pub const CHARACTERS_READ: usize = 400;
    /// The length of the character n-grams by which wording is compared, which need no spaces between words.
    pub const NGRAM_LENGTH: usize = 4;
}

/// The choice of questions, and the advice to stop.
pub mod active {
    /// A question's acquisition score grows with the texts at stake to this power. Under 1, it gives rare topics a
    /// turn.
    pub const SIZE_EXPONENT: f32 = 0.8;
    /// Wrong answers raise that power, because a small micro-cluster is then not worth the checks that it needs.
    pub const SIZE_EXPONENT_PER_NOISE: f32 = 7.0;
    /// The limit of that power, so that small topics are still asked about.
    pub const MAX_SIZE_EXPONENT: f32 = 1.5;
    /// The highest probability of a merger that no answer confirms, between clusters that were asked about. It is
    /// low, because a wrong merger loses a topic.
    pub const MAX_CHANCE_JUDGED: f32 = 0.75;
    /// The same for a micro-cluster that nobody was asked about, where less is at stake.
    pub const MAX_CHANCE_NEW: f32 = 0.97;
    /// The least probability that a cluster is one topic with some other that the vectors put far away.
    pub const DISTANT_MATCH_CHANCE: f32 = 0.1;
    /// It rises to this times the squared share of "different" answers, which shows how little the vectors foretell.
    pub const DISTANT_MATCHES_IF_DIFFERENT: f32 = 6.0;
    /// Among more clusters than this, it rises less, since "different" is then usual even between close ones.
    pub const FEW_CLUSTERS: f32 = 25.0;
    /// What is left of a question's score for each pending question about the same part. It makes a batch diverse.
    pub const PENDING_PART: f32 = 0.6;
    /// What is left of it for each pending question about the same two clusters.
    pub const PENDING_CLUSTERS: f32 = 0.2;
    /// The most micro-clusters that wait for their first question. It bounds the time of a refit.
    pub const MAX_UNASKED: usize = 1000;
    /// New micro-clusters for each answered text. A wide choice makes better questions, until the micro-clusters
    /// get too small.
    pub const UNASKED_PER_CONSTRAINED_POINT: f32 = 0.7;
    /// The micro-clusters before any answer, enough for most topics to get one.
    pub const FIRST_MICRO_CLUSTERS: usize = 250;
    /// The strategy is refitted when the answers have grown by a quarter, and by at least this many. Refits are slow.
    pub const MIN_ANSWERS_BETWEEN_REFITS: usize = 50;
    /// The factor on the score of a question about a novel cluster, so that an update asks about those first.
    pub const NOVEL_PRIORITY: f32 = 10.0;
    /// The bounds on the fewest answers from which stopping is advised. Between them it is one for each text.
    pub const FEWEST_TO_JUDGE: (usize, usize) = (20, 100);
    /// Once the later half of the answers moves a smaller share of the texts, as many again gain under 2 points.
    pub const STABLE_BELOW: f64 = 0.06;
    /// The share wavers, so stable topics count as stable until it passes this.
    pub const UNSTABLE_ABOVE: f64 = 0.08;
    /// The answers that each novel cluster needs before it can count as stable.
    pub const ANSWERS_PER_NOVEL_CLUSTER: usize = 5;
    /// Novel clusters are stable once the later half of the new answers moves a smaller share of their texts.
    pub const NOVEL_STABLE_BELOW: f64 = 0.1;
    /// The most other answers in a contradiction. A longer chain says little about any one of them.
    pub const MAX_CONTRADICTION_LENGTH: usize = 8;
    /// The most answers that are searched for contradictions, however many are wrong.
    pub const MAX_SUSPECTS: usize = 200;
}

/// The linear head of a frozen model, and the prototypes that hold corrections.
pub mod head {
    /// A topic's logit is this times the cosine to its prototype. It is the inverse temperature usual for sentence
    /// vectors.
    pub const SCALE: f32 = 20.0;
    /// The steps of SGD that fit the prototypes. They start from the centroids, so few are needed.
    pub const STEPS: usize = 300;
    /// The texts in each step.
    pub const BATCH: usize = 256;
    /// The learning rate. It is large because the prototypes are unit vectors and the loss is a mean.
    pub const LEARNING_RATE: f32 = 1.0;
    /// Divides the logits in training. More asks for wider margins, so that more texts shape each prototype.
    pub const TEMPERATURE: f32 = 1.6;
    /// The usual momentum of SGD.
    pub const MOMENTUM: f32 = 0.9;
    /// Beyond this many texts, each topic is trained on an even share of them. It bounds time and memory.
    pub const MAX_EXAMPLES: usize = 60_000;
    /// The shrinkage of the head's whitening. More whitens less, and fits the training texts less closely.
    pub const SHRINKAGE: f32 = 1.5;
    /// From 0, where all texts weigh the same, to 1, where all topics do. It keeps rare topics from being crowded out.
    pub const BALANCE: f32 = 0.6;
    /// The words' learning rate beside the prototypes', where they have their usual weight.
    pub const WORD_RATE: f32 = 25.0;
    /// The texts for each centre of the training texts. Fewer fit the texts more closely, and could tell of them.
    pub const TEXTS_PER_CENTRE: usize = 20;
    /// The most centres. It bounds the time to find them, and the head's size.
    pub const MAX_CENTRES: usize = 256;
    /// What the cosine to the nearest centre adds to every logit. More lets it decide alone what is unknown.
    pub const CENTRE_SCALE: f32 = 40.0;
    /// The cosine by which an exemplar prototype wins its text. A larger margin takes more of the text's neighbours.
    pub const EXEMPLAR_MARGIN: f32 = 0.1;
    /// Where that margin does not fit, its angle to the text is this share of the rival prototype's.
    pub const EXEMPLAR_ANGLE_SHARE: f32 = 0.7;
    /// A text that wins by less than this cosine could lose by rounding.
    pub const SAFE_MARGIN: f32 = 0.005;
    /// The passes over the corrections, since a new prototype can take a text that was right before.
    pub const EXEMPLAR_PASSES: usize = 4;
}

/// The scan statistic that finds clusters of new texts.
pub mod novelty {
    /// The most neighbours in a ball. A larger cluster is found as several balls that overlap.
    pub const MAX_BALL: usize = 96;
    /// Beyond this many new texts, only an even share of them is the centre of a ball. It bounds time.
    pub const MAX_CENTRES: usize = 8000;
    /// What the best ball must score beyond the logarithm of the number of balls, which chance reaches. More gives
    /// fewer false alarms.
    pub const MARGIN: f32 = 1.5;
    /// How many texts the share of new ones in the whole pool is worth, beside that in one topic. It is worth less
    /// in a topic with many known texts, or it would hide how much that topic has grown.
    pub const POOL_WEIGHT: f32 = 40.0;
    /// A ball's core ends where known texts are this share as common as in the whole pool.
    pub const CORE_KNOWN: f32 = 0.4;
    /// A ball belongs to a better cluster that holds this share of it. More splits a new topic, and less joins two.
    pub const OVERLAP: f32 = 0.3;
}

/// The questions that measure a model's precision.
pub mod audit {
    /// Of every 20 questions, 15 are within topics. At 300 in all, those bound precision within about 6 points.
    pub const BLOCK: (usize, usize) = (15, 20);
    /// A text is paired with its second topic in proportion to 1 / (this + the share of texts that are less sure).
    /// A smaller offset favours doubtful texts, and gives the others larger weights.
    pub const DOUBT_OFFSET: f64 = 0.15;
    /// A topic's few answers are weighed against this many at the overall precision, so that one "different" does
    /// not make it the weakest.
    pub const PRIOR_ANSWERS: f64 = 4.0;
}

/// The phrases that describe a topic.
pub mod phrases {
    /// A text's start says what it is about, and bounds the work.
    pub const WORDS_READ: usize = 80;
    /// Longer phrases seldom repeat.
    pub const MAX_PHRASE_WORDS: usize = 3;
    /// Anything longer is an address or a code, and no word.
    pub const MAX_WORD_BYTES: usize = 48;
    /// How much commoner a word must be inside a topic than outside it.
    pub const MIN_LIFT: f64 = 2.5;
    /// Texts that share most of their runs of this many words are copies. Fewer would join texts that share a turn of phrase.
    pub const COPIED_WORDS: usize = 6;
}

/// The map of texts in two dimensions, which is laid out as UMAP does it.
pub mod projection {
    /// The neighbours that attract each text. More show the broad layout, and fewer the detail.
    pub const NEIGHBOURS: usize = 12;
    /// The passes over all links. More take longer, and sharpen the clusters.
    pub const ROUNDS: usize = 250;
    /// The random texts that repel a text for each neighbour that attracts it, as in UMAP.
    pub const NEGATIVE_SAMPLES: usize = 5;
    /// The deviation of the starting places, where near texts end up about 1 apart.
    pub const START_SPREAD: f32 = 5.0;
    /// The clip on a gradient, so that two texts in one place do not fly apart.
    pub const MAX_MOVE: f32 = 4.0;
    /// Keeps a cluster that is nobody's neighbour from drifting off and shrinking the rest of the picture.
    pub const GRAVITY: f32 = 0.01;
}

/// The test for topics that are rising.
pub mod trends {
    /// A bound on the chance that sampling alone makes any topic rise.
    pub const FALSE_ALARMS: f64 = 0.05;
    /// A smaller rise is not worth reporting, however sure it is.
    pub const MIN_RATIO: f64 = 1.25;
    /// A rise needs at least this many texts.
    pub const MIN_TEXTS: f64 = 5.0;
    /// The z-score of the fall that ends a rise.
    pub const FALL: f64 = -2.5;
    /// That fall must also undo this share of the rise, on a logarithmic scale.
    pub const MIN_FALL_SHARE: f64 = 0.7;
    /// The share of its first day or week that the data must cover for that step to count as whole.
    pub const MIN_STEP_COVERAGE: f64 = 0.75;
    /// Fewer texts say little of how a topic has changed.
    pub const FEW_TEXTS: f64 = 10.0;
    /// A topic whose change is this many standard errors from the median is no yardstick for the others.
    pub const OUTLYING_SCORE: f64 = 3.0;
    /// It must also differ from the median by this ratio, or every large topic would be left out.
    pub const OUTLYING_RATIO: f64 = 1.25;
    /// Half of Yates's correction, without which a count near zero scores too far out.
    pub const CONTINUITY: f64 = 0.25;
    /// Overdispersion of all topics counts only beyond this many of its standard errors, or chance would hide rises.
    pub const COMMON_MARGIN: f64 = 0.5;
    /// The same for one topic's own, whose estimate is noisier.
    pub const OWN_MARGIN: f64 = 1.5;
    /// An estimate from n changes is widened by this over n, much as Student's t is wider than a normal.
    pub const WIDENING: f64 = 6.0;
    /// No real share is steadier than this, which a short history cannot show.
    pub const MIN_DISPERSION: f64 = 0.05 * 0.05;
    /// A change among fewer texts says nothing about the dispersion.
    pub const MIN_TEXTS_FOR_DISPERSION: f64 = 5.0;
}
