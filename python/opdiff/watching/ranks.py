"""The processes of one distributed run. Each watches itself, and the last to end merges them."""

import datetime
import os
import sys
from typing import Any

from opdiff.watching.report_files import with_paths
from opdiff.watching.settings import Settings

# torchrun ends all ranks once one has failed, and the rank that made a NaN needs time to notice it.
_PATIENCE = datetime.timedelta(seconds=10)


def place_in_world() -> tuple[int, int]:
    """This process's rank, and the number of ranks."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    rank, size = os.environ.get("RANK", ""), os.environ.get("WORLD_SIZE", "")
    return (int(rank), int(size)) if rank.isdecimal() and size.isdecimal() else (0, 1)


def own_settings(settings: Settings, facts: Any) -> Settings:
    """Rank 1 writes `report.json` as `report.rank1.json`."""
    if facts.world_size == 1:
        return settings
    rank = facts.ranks[0]
    return with_paths(settings, lambda path: path.with_stem(f"{path.stem}.rank{rank}"))


def can_merge(facts: Any) -> bool:
    """Only torchrun keeps a store that outlives the ranks."""
    return bool(facts.world_size > 1 and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True")


def merged_if_last(facts: Any) -> Any:
    """Hands in this rank's report. The last rank to do so gets all of them, merged."""
    import torch.distributed

    from opdiff.watching.engine import engine

    address, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    store = torch.distributed.PrefixStore(
        f"opdiff/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}",
        torch.distributed.TCPStore(address, port, timeout=_PATIENCE),
    )
    keys = [str(rank) for rank in range(facts.world_size)]
    store.set(keys[facts.ranks[0]], facts.json())
    if store.add("ended", 1) == facts.world_size:
        parts = zip(store.multi_get(keys), keys, strict=True)
        return engine.WatchReport.merged(
            [engine.WatchReport.from_json(text.decode(), f"rank {key}") for text, key in parts]
        )
    if facts.has_received_its_fault:
        store.wait(keys)
    return None
