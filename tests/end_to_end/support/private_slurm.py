"""A private SLURM cluster for the tests: two nodes on 127.0.0.1, each with four fake GPUs."""

import contextlib
import os
import re
import shutil
import socket
import tempfile
from pathlib import Path

from harness import PATIENCE, PROGRAM, finish, start
from watched_job import text_of, wait_until

PROGRAMS = ["munged", "slurmctld", "slurmd", "sbatch", "srun", "scontrol", "squeue", "sinfo", "scancel"]
NODES = ["node1", "node2"]
ENDED = {"COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL"}

CONFIGURATION = """
ClusterName=private
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=30
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/%n
TmpFS={folder}/%n
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=DEFAULT CPUs=32 RealMemory=131072 Gres=gpu:4
NodeName=node1 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[1]}
NodeName=node2 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[2]}
PartitionName=all Nodes=ALL Default=YES
"""


def why_slurm_cannot_start():
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        return f"SLURM is not installed: there is no {missing[0]}"
    return None if os.geteuid() == 0 else "a private SLURM needs root"


def free_ports(count):
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


class Cluster:
    def __init__(self, folder):
        self.released = set()
        # The tests may themselves run in a job of a real cluster, whose variables must not reach this one.
        self.env = {
            name: None for name in os.environ if re.match("SLURM|SBATCH|SRUN|SQUEUE|SCANCEL|PMI", name)
        }
        self.env |= {"SLURM_CONF": str(folder / "slurm.conf"), "INFER_DIST": str(PROGRAM)}
        # The nodes share one host, and its few cores.
        self.env |= {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}
        self.env |= {"OMPI_MCA_mpi_yield_when_idle": "1", "OMP_NUM_THREADS": "1"}

    def call(self, *command, env=None, status=0):
        with start(command, env=self.env | (env or {})) as process:
            return finish(process, status)

    def submit(self, *words, env=None):
        return self.call("sbatch", "--parsable", *words, env=env).stdout.strip()

    def show(self, job):
        """Returns a list with the job's fields from `scontrol show job`, or with each array task's."""
        lines = self.call("scontrol", "--oneliner", "show", "job", job).stdout.splitlines()
        return [dict(re.findall(r"(\w+)=(\S*)", line)) for line in lines]

    def log(self, job):
        return "".join(path.read_text() for path in sorted(Path().glob(f"slurm-{job}*.out")))

    def release(self, job, fields):
        """Shortens SLURM's hold on a requeued job. It must not start in the second of its requeueing."""
        run = job, fields["Restarts"]
        if (fields["JobState"], fields["Reason"]) == ("PENDING", "BeginTime") and run not in self.released:
            self.released.add(run)
            self.call("scontrol", "update", f"jobid={job}", "StartTime=now+2seconds")

    def wait(self, job, condition=None):
        """Waits until `condition` holds or, without one, until the job has ended. Returns `show(job)`."""

        def reached():
            tasks = self.show(job)
            self.release(job, tasks[0])
            ended = all(task["JobState"] in ENDED for task in tasks)
            assert not (ended and condition and not condition()), self.log(job)
            return condition() if condition else ended

        wait_until(reached, lambda: f"{self.show(job)}\n{self.log(job)}", pause=0.1)
        return self.show(job)

    def exit_codes(self, job):
        return [int(task["ExitCode"].split(":")[0]) for task in self.wait(job)]

    def cancel_all(self):
        self.call("scancel", "--partition=all")
        wait_until(lambda: not self.call("squeue", "--noheader").stdout, pause=0.1)


@contextlib.contextmanager
def private_slurm():
    # Not pytest's folder, whose path can be too long for a socket.
    with tempfile.TemporaryDirectory(prefix="slurm") as name, contextlib.ExitStack() as daemons:
        folder = Path(name)
        cluster = Cluster(folder)
        for part in "state", *NODES:
            (folder / part).mkdir()
        host = socket.gethostname().split(".")[0]
        (folder / "slurm.conf").write_text(
            CONFIGURATION.format(host=host, folder=folder, ports=free_ports(3))
        )
        for gpu in range(4):
            (folder / f"gpu{gpu}").symlink_to("/dev/null")
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-3]\n")
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        log = daemons.enter_context((folder / "daemons.log").open("a"))

        running = []

        def launch(*command):
            running.append(
                daemons.enter_context(start(command, env=cluster.env, stdout=log, stderr=log, cwd=folder))
            )

        def nodes_are_idle():
            assert all(daemon.poll() is None for daemon in running), text_of(log.name)
            command = ["sinfo", "--noheader", "--Node", "--format=%T"]
            with start(command, env=cluster.env) as process:
                return process.communicate(timeout=PATIENCE)[0].split() == ["idle"] * len(NODES)

        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        launch("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        wait_until((folder / "munge.socket").exists, lambda: text_of(log.name))
        launch("slurmctld", "-D")
        for node in NODES:
            launch("slurmd", "-D", "-N", node)
        wait_until(nodes_are_idle, lambda: text_of(log.name), pause=0.1)
        yield cluster
