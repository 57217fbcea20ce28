"""ComfyUI nodes that pass exact values between a test and a running graph."""

import gc

import psutil
import torch


class ProbeLoad:
    RETURN_TYPES = ("AUDIO",)
    FUNCTION = "load"
    CATEGORY = "probe"

    @classmethod
    def INPUT_TYPES(cls) -> dict:
        return {"required": {"path": ("STRING", {})}}

    def load(self, path: str) -> tuple[dict]:
        return (torch.load(path, weights_only=True),)


class ProbeSave:
    RETURN_TYPES = ()
    FUNCTION = "save"
    CATEGORY = "probe"
    OUTPUT_NODE = True
    INPUT_IS_LIST = True

    @classmethod
    def INPUT_TYPES(cls) -> dict:
        return {"required": {"value": ("*", {}), "path": ("STRING", {})}}

    @classmethod
    def VALIDATE_INPUTS(cls, input_types: list) -> bool:
        """Older servers do not know that `*` takes anything."""
        return True

    def save(self, value: list, path: list[str]) -> tuple:
        torch.save(value, path[0])
        return ()


class ProbeProcess:
    """What the server's process holds. `run` only keeps the result out of ComfyUI's cache."""

    RETURN_TYPES = ("PROBE",)
    FUNCTION = "look"
    CATEGORY = "probe"

    @classmethod
    def INPUT_TYPES(cls) -> dict:
        kept = {"keep": ("MOSS_TTS_PIPE", {}), "keep_listener": ("MOSS_TTS_LISTENER", {})}
        return {"required": {"run": ("STRING", {})}, "optional": kept}

    def look(self, run: str, **kept) -> tuple[dict]:
        from comfy import model_management

        alive = [type(item).__name__ for item in gc.get_objects() if "mosstts." in str(type(item).__module__)]
        managed = {model.part.name: model.loaded_size() for model in model_management.loaded_models()}
        settings = [torch.backends.cuda.cudnn_sdp_enabled(), str(torch.get_default_dtype()), torch.get_num_threads()]
        found = {"alive": alive, "managed": managed, "settings": settings, "random": torch.get_rng_state()}
        if "keep_listener" in kept:
            found["listener_has_weights"] = kept["keep_listener"].part.resident
        return ({**found, "resident": psutil.Process().memory_info().rss},)


NODE_CLASS_MAPPINGS = {"ProbeLoad": ProbeLoad, "ProbeSave": ProbeSave, "ProbeProcess": ProbeProcess}
