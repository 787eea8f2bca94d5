"""llama.cpp's server in a process of its own, so that Ctrl-C never waits for a batch to end.

Reads its settings as one JSON line, prints its address, and lives until its stdin closes.
"""

import json
import os
import sys
import threading


def _exit_with_parent() -> None:
    sys.stdin.read()
    os._exit(0)


def main() -> None:
    settings = json.loads(sys.stdin.readline())
    watcher = threading.Thread(target=_exit_with_parent)
    watcher.start()
    # llama.cpp logs to stdout too, and nobody drains that pipe after the address.
    address_pipe = os.dup(1)
    os.dup2(2, 1)

    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = settings["path"]
    params.hostnames = ["127.0.0.1"]
    params.api_keys = [settings["key"]]
    params.ui = False
    params.endpoint_slots = False
    params.slot_save_path = settings["states"]
    params.n_parallel = settings["slots"]
    params.n_ctx = settings["window"] * settings["slots"]
    # On a CPU, plain attention over each slot's own buffer writes a batch about 40% faster than flash
    # attention over a shared one, at 450 tokens of context.
    params.kv_unified = False
    if all(each["name"] == "CPU" for each in xllamacpp.get_device_info()):
        params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    params.cache_ram_mib = 0
    params.ctx_shift = False
    params.warmup = False
    params.verbosity = 1
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = settings["threads"]
    try:
        server = xllamacpp.Server(params)
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    os.write(address_pipe, f"{server.listening_address}\n".encode())
    watcher.join()


if __name__ == "__main__":
    main()
