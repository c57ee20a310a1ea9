"""A stand-in for the SCR server, written from its protocol. It binds 127.0.0.1."""

import re
import socket
import threading
from contextlib import contextmanager, suppress

import numpy as np

DEFAULT_ACTION = {"accel": 0.0, "brake": 0.0, "clutch": 0.0, "steer": 0.0, "gear": 1.0, "meta": 0.0}


class Toy:
    """A car that gains 10 m a frame at full throttle, on a straight that begins again after `length`."""

    def __init__(self, length=2057.56, camera=False):
        self.length, self.camera = length, camera

    def start(self, angles):
        self.angles, self.time, self.raced, self.offset, self.speed = angles, -0.1, 0.0, 0.0, 0.0
        self.lap_began, self.last_lap = 0.0, 0.0
        return self._sensors()

    def step(self, action):
        self.time = round(self.time + 0.02, 2)
        if self.time > 0:
            laps = self._laps()
            self.speed, self.offset = 100 * action["accel"], self.offset + 0.01 * action["steer"]
            self.raced += 10 * action["accel"]
            if self._laps() > laps >= 0:
                self.lap_began, self.last_lap = self.time, self.time - self.lap_began
        return self._sensors()

    def _laps(self):
        return (self.raced - 25) // self.length

    def _sensors(self):
        groups = {"angle": 0.1, "curLapTime": self.time - self.lap_began, "damage": 0, "fuel": 94, "gear": 1}
        groups |= {"distFromStart": (self.raced - 25) % self.length, "distRaced": self.raced}
        groups |= {"lastLapTime": self.last_lap, "opponents": [200] * 18 + [50] + [200] * 17, "racePos": 2, "rpm": 5000}
        groups |= {"speedX": self.speed, "speedY": 3, "speedZ": -6, "track": [100 + each for each in self.angles]}
        groups |= {"trackPos": self.offset, "wheelSpinVel": [10, 20, 30, 40], "z": 0.3, "focus": [-1] * 5, "x": 1}
        if self.camera:  # from the bottom row up; green counts the frames
            groups["img"] = [value for row in range(64) for value in [row, round(50 * self.time) % 256, 7] * 64]
        return groups


class Server(threading.Thread):
    """`tamper` may change or withhold each message of sensors. `wait` is 0.01 in the real server."""

    def __init__(self, car, wait=30.0, tamper=lambda count, message: message):
        super().__init__(daemon=True)
        self.car, self.wait, self.tamper = car, wait, tamper
        self.heard, self.races, self.sent, self.is_ending = [], 0, 0, False
        self._socket = self._bind(0)
        self.port = self._socket.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"

    def run(self):
        while not self.is_ending:
            with self._socket:
                self._race()
            self._socket = self._bind(self.port)
        self._socket.close()

    def stop(self):
        self.is_ending = True
        with socket.socket(type=socket.SOCK_DGRAM) as waker:
            while self.is_alive():
                waker.sendto(b"(meta 1)", ("127.0.0.1", self.port))
                self.join(0.02)

    def _bind(self, port):
        bound = socket.socket(type=socket.SOCK_DGRAM)
        bound.bind(("127.0.0.1", port))
        return bound

    def _race(self):
        greeting = b""
        while not greeting.startswith(b"SCR"):
            greeting, client = self._socket.recvfrom(1000)
            if self.is_ending:
                return
        self._socket.sendto(b"***identified***\0", client)
        self._socket.settimeout(self.wait)
        self.races += 1
        angles = [float(angle) for angle in re.fullmatch(r"SCR\(init (.*)\)", greeting.decode())[1].split()]
        sensors, action = self.car.start(angles), DEFAULT_ACTION
        while not action["meta"]:
            text = "".join(f"({name} {' '.join(f'{v:g}' for v in np.ravel(each))})" for name, each in sensors.items())
            self.sent += 1
            if message := self.tamper(self.sent, text.encode()):
                self._socket.sendto(message + b"\0", client)
            with suppress(TimeoutError):
                self.heard.append(self._socket.recv(1000).decode())
                groups = re.findall(r"\((\w+) ([-\d.]+)\)", self.heard[-1])
                action = DEFAULT_ACTION | {name: float(value) for name, value in groups}
            sensors = self.car.step(action)
        if not self.is_ending:
            self._socket.sendto(b"***restart***\0", client)


@contextmanager
def serving(car=None, **settings):
    server = Server(car or Toy(), **settings)
    server.start()
    try:
        yield server
    finally:
        server.stop()
