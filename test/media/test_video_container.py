import itertools
import re
import socket
import socketserver
import struct
import threading
from contextlib import contextmanager, suppress

import pytest

from aqua_perception.media.video_reader import VideoReader
from helpers.video_files import FRAME_RATE, encode_video, make_noise_frames

SESSION_DESCRIPTION = "v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"
SLICE_NAL_TYPES = (1, 5)


@pytest.fixture(scope="module")
def rtp_packets(tmp_path_factory):
    """Two seconds of H.264, with one NAL unit in each RTP packet."""
    path = tmp_path_factory.mktemp("rtsp") / "clip.h264"
    content = encode_video(path, make_noise_frames(2 * FRAME_RATE), options={"bf": "0", "qp": "45"}).read_bytes()
    packets = []
    timestamp = 0
    for sequence_number, unit in enumerate(re.split(b"\0?\0\0\1", content)[1:]):
        packets.append(struct.pack(">BBHII", 0x80, 96, sequence_number, timestamp, 1) + unit)
        if unit[0] & 0x1F in SLICE_NAL_TYPES:
            timestamp += 90_000 // FRAME_RATE
    return packets


class RtspHandler(socketserver.StreamRequestHandler):
    """A camera that delivers `server.packets` over `server.transport` only."""

    def handle(self):
        with suppress(OSError):
            while request := self.read_request():
                method = request.split()[0]
                status, header, body = "200 OK", "", ""
                if method == "DESCRIBE":
                    header, body = f"Content-Length: {len(SESSION_DESCRIPTION)}\r\n", SESSION_DESCRIPTION
                elif method == "SETUP":
                    self.transport = re.search(r"Transport: (\S+)", request)[1]
                    header = f"Transport: {self.transport}\r\n"
                    if "TCP" in self.transport:
                        status = self.server.tcp_status
                sequence_number = re.search(r"CSeq: (\d+)", request)[1]
                self.wfile.write(f"RTSP/1.0 {status}\r\nCSeq: {sequence_number}\r\n{header}\r\n{body}".encode())
                if method == "PLAY" and self.server.transport in self.transport:
                    self.send_packets()

    def read_request(self):
        return b"".join(itertools.takewhile(bytes.strip, self.rfile)).decode("latin-1")

    def send_packets(self):
        client_port = re.search(r"client_port=(\d+)", self.transport)
        with socket.socket(type=socket.SOCK_DGRAM) as udp_socket:
            for packet in self.server.packets:
                if client_port:
                    udp_socket.sendto(packet, ("127.0.0.1", int(client_port[1])))
                else:
                    self.wfile.write(struct.pack(">cBH", b"$", 0, len(packet)) + packet)


@contextmanager
def serve_rtsp(packets, transport, tcp_status):
    """Yield the address of a camera on the loopback interface."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), RtspHandler) as server:
        server.daemon_threads = True
        server.packets, server.transport, server.tcp_status = packets, transport, tcp_status
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("url_template", "transport", "tcp_status"),
    [
        ("rtsp://{}/stream", "TCP", "200 OK"),
        ("rtsp://{}/stream", "UDP", "461 Unsupported Transport"),
        ("rtsp://{}/stream", "UDP", "500 Internal Server Error"),
        ("rtsp://{}/play1.sdp", "TCP", "200 OK"),
        ("RTSP://{}/stream", "TCP", "200 OK"),
    ],
    ids=["udp_blocked", "tcp_unsupported", "tcp_fails", "sdp_suffix", "upper_case_scheme"],
)
def test_video_reader_plays_rtsp_stream(rtp_packets, url_template, transport, tcp_status):
    with serve_rtsp(rtp_packets, transport, tcp_status) as address, VideoReader(url_template.format(address)) as video:
        assert video.is_live
        assert [image.shape for _, image in itertools.islice(video, 5)] == [(64, 96, 3)] * 5
