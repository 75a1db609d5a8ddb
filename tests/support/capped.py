"""A service whose gateway and environments have a cap on their memory, for the tests of limits."""

import contextlib
import resource

import psutil

from harness.service import Service, is_gone

BULKY = "tests.support.bulky:Bulky"
HEADROOM_BYTES = 192 << 20


def cap(process, headroom=HEADROOM_BYTES):
    """Make the kernel refuse the process, and any that it forks, more than the headroom beyond what it has now."""
    most = process.memory_info().data + headroom
    process.rlimit(resource.RLIMIT_DATA, (most, most))


class CappedService(Service):
    """Serves `bulky`, whose gate is the folder `gate`."""

    def __init__(self, folder, **settings):
        super().__init__(folder, [BULKY], **settings)
        self.gate = self.folder / "gate"
        self.gate.mkdir()
        self.gateway_module = "envhost_gateway"

    @property
    def variables(self):
        return super().variables | {"BULKY_GATE": str(self.gate)}

    def start(self):
        super().start()
        self._lasting = [self.processes("gateway")[0], self.processes("env")[0]]
        for process in self.processes("gateway") + self.processes("env"):
            with contextlib.suppress(psutil.NoSuchProcess):
                cap(process)
        return self

    @contextlib.contextmanager
    def unharmed(self):
        """What happens meanwhile must restart no process, and bring none to its cap.

        An environment's server is watched, and not the processes that it forks: those are also replaced for being slow.
        """
        logged = len(self.log)
        yield
        assert [process for process in self._lasting if is_gone(process)] == [], self.log
        assert "MemoryError" not in self.log[logged:], self.log[logged:]

    @contextlib.contextmanager
    def other_gateway(self, module="envhost_gateway", headroom=HEADROOM_BYTES, **settings):
        """The URL of one more gateway, which is capped too and must last."""
        self.gateway_module = module
        url, process = self.second_gateway(**settings)
        cap(process, headroom)
        try:
            yield url
            assert not is_gone(process), self.log
        finally:
            process.kill()

    def _spawn(self, module, *arguments, variables=None):
        module = self.gateway_module if module == "envhost_gateway" else module
        return super()._spawn(module, *arguments, variables=variables)
