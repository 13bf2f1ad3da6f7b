"""Our numbers against transformers, PyTorch, sentence-transformers, scikit-learn and SciPy.

Every test process imports this file, so the libraries that load slowly are loaded only where they are used.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
import transformers
from scipy.optimize import linear_sum_assignment
from sklearn import metrics
from support import MINILM, TICKETS, Cctop, load_tensors, read_rows, ticket_texts, write_rows

ODD_TEXTS = ["Ünïcödé 語 🙂", "x", "long " * 400, "two\nlines"]


def embedded(cctop: Cctop, texts: list[str], *flags: object) -> np.ndarray:
    table = write_rows("texts.csv", ({"text": text} for text in texts))
    cctop("embed", table, "-o", "vectors.npy", "--force", "--precision", "float32", *flags)
    return np.load("vectors.npy")


def mean_vectors(name: Path | str, texts: list[str], max_tokens: int) -> torch.Tensor:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    batch = tokenizer(texts, padding=True, truncation=True, max_length=max_tokens, return_tensors="pt")
    mask = batch["attention_mask"]
    with torch.no_grad():
        tokens = transformers.AutoModel.from_pretrained(name)(batch["input_ids"], mask).last_hidden_state
    return mean_of(tokens, mask)


def mean_of(tokens: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    return (tokens * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


@pytest.mark.parametrize(
    ("name", "normalised"),
    [(MINILM, True), ("google-bert/bert-base-uncased", False), ("sentence-transformers/all-mpnet-base-v2", True)],
)
def test_pretrained_vectors_match_transformers(cctop: Cctop, name: str, normalised: bool) -> None:
    texts = ticket_texts()[:8] + ODD_TEXTS
    ours = embedded(cctop, texts, "--encoder", name)
    expected = mean_vectors(name, texts, 128)
    assert np.abs(ours - (torch.nn.functional.normalize(expected) if normalised else expected).numpy()).max() < 1e-4
    cctop("embed", "texts.csv", "--encoder", name, "-o", "default.npy")
    assert torch.cosine_similarity(torch.from_numpy(np.load("default.npy")), expected).mean() > 0.999


TOKENIZERS = {
    "bert": "BertTokenizer",
    "distilbert": "DistilBertTokenizer",
    "modernbert": "RobertaTokenizer",
    "mpnet": "MPNetTokenizer",
    "roberta": "RobertaTokenizer",
    "xlm-roberta": "XLMRobertaTokenizer",
}


def random_model(family: str, folder: Path) -> tuple[Any, Any]:
    """A small one in shards, with its family's own kind of tokenizer: WordPiece, byte-level BPE or Unigram."""
    # MPNet takes the token 1 for padding, whatever its config says.
    markers = {"vocab": {"<s>": 0, "<pad>": 1, "</s>": 2, "[UNK]": 3, "<mask>": 4}} if family == "mpnet" else {}
    tokenizer = getattr(transformers, TOKENIZERS[family])(**markers).train_new_from_iterator(
        [ticket_texts() + ODD_TEXTS[:1]], 400
    )
    shape = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4, "max_position_embeddings": 40}
    words = {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id}
    if family == "modernbert":
        shape |= {"local_attention": 8, "intermediate_size": 80}
        words |= dict.fromkeys(["bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"], 0)
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **words, **shape)
    model = transformers.AutoModelForMaskedLM.from_config(config).eval()
    for weight in model.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder, max_shard_size="100KB")
    tokenizer.save_pretrained(folder)
    assert len(list(folder.glob("*.safetensors"))) > 1
    return model, tokenizer


@pytest.mark.parametrize(
    ("family", "pooling", "prompt"),
    [
        ("bert", "cls", "query: "),
        ("roberta", "mean", "topic: "),
        ("xlm-roberta", "cls", ""),
        ("distilbert", "", ""),
        ("mpnet", "", ""),
        ("modernbert", "", ""),
        ("modernbert", "cls", ""),
    ],
)
def test_each_family_matches_transformers_as_it_is_declared(
    cctop: Cctop, tmp_path: Path, family: str, pooling: str, prompt: str
) -> None:
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    texts, folder = ticket_texts()[:8] + ODD_TEXTS, tmp_path / "encoder"
    model, tokenizer = random_model(family, folder)
    if pooling:
        layers = [modules.Transformer(str(folder)), modules.Pooling(48, pooling)]
        prompts = {"prompts": {"ours": prompt}, "default_prompt_name": "ours"} if prompt else {}
        folder = tmp_path / "declared"
        SentenceTransformer(modules=layers, device="cpu", **prompts).save(str(folder), create_model_card=False)

    options = {"padding": True, "truncation": True, "max_length": 38, "return_tensors": "pt"}
    batch = tokenizer([prompt + text for text in texts], **options)
    mask = batch["attention_mask"]
    assert mask.sum(1).median() > 10, "the tokenizer has learnt subwords"
    with torch.no_grad():
        tokens = model.base_model(batch["input_ids"], mask).last_hidden_state
    expected = tokens[:, 0] if pooling == "cls" else mean_of(tokens, mask)
    assert np.abs(embedded(cctop, texts, "--encoder", folder, "--max-tokens", 38) - expected.numpy()).max() < 1e-4


@pytest.mark.parametrize("fixture", ["tuned_model", "frozen_model"])
def test_a_model_gives_the_same_vectors_in_sentence_transformers(
    cctop: Cctop, request: pytest.FixtureRequest, fixture: str
) -> None:
    from sentence_transformers import SentenceTransformer

    model, texts = request.getfixturevalue(fixture), ticket_texts()[:20] + ODD_TEXTS
    ours = embedded(cctop, texts, "--model", model)
    assert np.abs(ours - SentenceTransformer(str(model), device="cpu").encode(texts)).max() < 1e-4
    assert np.abs(ours - embedded(cctop, texts)).max() > 0.01, "learning changed the vectors"

    SentenceTransformer(str(model), device="cpu").save("again", create_model_card=False)
    assert np.abs(ours - embedded(cctop, texts, "--encoder", "again")).max() < 1e-4
    cctop("train", TICKETS, "--label-column", "label", "--encoder", "again", "--frozen", "-o", "next")
    assert np.abs(embedded(cctop, texts, "--model", "next") - SentenceTransformer("next").encode(texts)).max() < 1e-4


@pytest.mark.parametrize("flags", [("--frozen",), ("--epochs", 1)])
def test_dense_modules_are_run_and_kept_in_a_model(cctop: Cctop, tiny: Path, pairs: Path, flags: tuple[object]) -> None:
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    texts = ticket_texts()[:20]
    torch.manual_seed(0)
    dense = [modules.Dense(32, 40), modules.Normalize(), modules.Dense(40, 24, False, torch.nn.Identity())]
    theirs = SentenceTransformer(modules=[modules.Transformer(str(tiny)), modules.Pooling(32), *dense], device="cpu")
    theirs.save("encoder", create_model_card=False)
    assert np.abs(embedded(cctop, texts, "--encoder", "encoder") - theirs.encode(texts)).max() < 1e-4
    cctop("train", TICKETS, "--pairs", pairs, "--encoder", "encoder", *flags, "-o", "model")
    ours = embedded(cctop, texts, "--model", "model")
    assert ours.shape == (20, 24)
    assert np.abs(ours - SentenceTransformer("model", device="cpu").encode(texts)).max() < 1e-4


class PaperNetwork(torch.nn.Module):
    """The paper's network in PyTorch, from a model's folder."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.bert = transformers.AutoModel.from_pretrained(folder).eval()
        self.bert.pooler = None
        tensors = load_tensors(folder / "head.safetensors")
        outputs, width = tensors["output.weight"].shape
        layers = {"hidden": torch.nn.Linear(width, width), "output": torch.nn.Linear(width, outputs)}
        self.head = torch.nn.ModuleDict(layers)
        self.head.load_state_dict(tensors)

    def forward(self, texts: list[str]) -> torch.Tensor:
        batch = self.tokenizer(texts, padding=True, truncation=True, max_length=38, return_tensors="pt")
        first = self.bert(batch["input_ids"], batch["attention_mask"]).last_hidden_state[:, 0]
        return self.head["output"](self.head["hidden"](first).relu())


def pair_loss(network: PaperNetwork, rows: list[dict[str, str]], loss: str) -> torch.Tensor:
    p, q = (network([row[side] for row in rows]).softmax(1) for side in ("text_a", "text_b"))
    same = torch.tensor([row["same"] == "yes" for row in rows])
    if loss == "mcl":
        agreement = (p * q).sum(1)
        return -(torch.where(same, agreement, 1 - agreement) + 1e-7).log().mean()
    sides = [(p.detach() + 1e-7, q + 1e-7), (q.detach() + 1e-7, p + 1e-7)]
    divergences = torch.stack([(target * (target / output).log()).sum(1) for target, output in sides])
    return torch.where(same, divergences, (2 - divergences).relu()).mean()


def stepped(cctop: Cctop, folder: str, *flags: object) -> PaperNetwork:
    """The network after steps on the whole input, in several micro-batches."""
    exact = ("--batch", 1000, "--dropout", 0, "--precision", "float32", "--token-budget", 150, "--max-tokens", 38)
    cctop("train", TICKETS, "-o", folder, *exact, *flags)
    return PaperNetwork(Path(folder))


STANDING_STILL = ("--epochs", 1, "--learning-rate", 1e-30)


@pytest.fixture
def few_pairs(cctop: Cctop) -> list[dict[str, str]]:
    cctop("sample-pairs", TICKETS, "-n", 20, "-o", "few.csv")
    rows = read_rows("few.csv")
    assert len({frozenset((row["id_a"], row["id_b"])) for row in rows}) == len(rows)
    return rows


@pytest.mark.parametrize(("family", "loss"), [("", "kcl"), ("", "mcl"), ("mpnet", "kcl"), ("modernbert", "kcl")])
def test_gradients_match_pytorch(
    cctop: Cctop, tiny: Path, few_pairs: list[dict[str, str]], family: str, loss: str
) -> None:
    encoder = Path("encoder") if family else tiny
    if family:
        random_model(family, encoder)
    recipe = ("--recipe", "cc-top", "--loss", loss, "--head-size", 5, "--pairs", "few.csv", "--encoder", encoder)
    before = stepped(cctop, "before", *recipe, *STANDING_STILL)
    # With an epsilon far above the gradient, AdamW's first step is the gradient times the rate over epsilon.
    as_gradient = ("--epochs", 1, "--learning-rate", 1e9, "--adam-epsilon", 1e6, "--weight-decay", 0)
    after = stepped(cctop, "after", *recipe, *as_gradient)
    pair_loss(before, few_pairs, loss).backward()
    for (name, old), new in zip(before.named_parameters(), after.parameters(), strict=True):
        assert ((old - new) / 1e3 - old.grad).abs().max() < 1e-3 * old.grad.abs().max() + 1e-7, name
        assert ((old - new) / 1e3 - old.grad).abs().max() < 1e-4, name


def assert_same_weights(found: torch.nn.Module, expected: torch.nn.Module) -> None:
    for (name, weight), other in zip(found.named_parameters(), expected.parameters(), strict=True):
        assert (weight - other).abs().max() < 5e-6, name


@pytest.mark.parametrize("steps", [1, 3])
def test_adamw_matches_pytorch(cctop: Cctop, tiny: Path, few_pairs: list[dict[str, str]], steps: int) -> None:
    recipe = ("--recipe", "cc-top", "--loss", "mcl", "--pairs", "few.csv", "--encoder", tiny)
    network = stepped(cctop, "before", *recipe, *STANDING_STILL)
    # The key's bias has no gradient but rounding, which the usual epsilon would blow up.
    optimizer = torch.optim.AdamW(network.parameters(), lr=1e-3, weight_decay=0.5, eps=1e-6)
    for _ in range(steps):
        optimizer.zero_grad()
        pair_loss(network, few_pairs, "mcl").backward()
        optimizer.step()
    schedule = ("--epochs", steps, "--learning-rate", 1e-3, "--weight-decay", 0.5, "--adam-epsilon", 1e-6)
    assert_same_weights(stepped(cctop, "after", *recipe, *schedule), network)


@pytest.mark.parametrize(("classes", "topics"), [(6, 30), (12, 4), (1, 1), (5, 1)])
def test_scores_match_scikit_learn_and_scipy(cctop: Cctop, classes: int, topics: int) -> None:
    rng = np.random.default_rng(classes)
    truth = rng.integers(classes, size=500)
    found = np.where(rng.random(500) < 0.7, truth % topics, rng.integers(topics, size=500))
    write_rows("texts.csv", ({"id": f"t{i}", "text": "a", "label": f"c{label}"} for i, label in enumerate(truth)))
    write_rows("other.csv", ({"id": f"t{i}", "Topic": found[i]} for i in rng.permutation(500)))
    ours = cctop.json("eval", "--predictions", "other.csv", "texts.csv", "--label-column", "label")

    table = metrics.cluster.contingency_matrix(truth, found)
    expected = {
        "acc": table[linear_sum_assignment(-table)].sum() / 500,
        "nmi": metrics.normalized_mutual_info_score(truth, found),
        "nmi_geometric": metrics.normalized_mutual_info_score(truth, found, average_method="geometric"),
        "ari": metrics.adjusted_rand_score(truth, found),
        "topics_found": (table.sum(0) >= 5).sum(),
    }
    assert {name: ours[name] for name in expected} == pytest.approx(expected, abs=1e-9)
    confusion = ours["confusion"]
    counts = [[((truth == int(c[1:])) & (found == t)).sum() for t in confusion["topics"]] for c in confusion["labels"]]
    assert confusion["counts"] == counts
    assert np.sum(counts) == 500
