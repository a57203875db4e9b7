"""The ways in which an index goes wrong. Each takes a request's handler, and answers it."""

import http
import socket
import struct

HTML = {"Content-Type": "text/html"}
LOGIN_PAGE = b'<html><body>Your token has expired. <a href="/login">Sign in</a></body></html>'


def status(number, **headers):
    def answer(request):
        request.reply(
            number, LOGIN_PAGE, HTML | {k.replace("_", "-"): v for k, v in headers.items()}
        )
        return True

    return answer


login_page = status(200)


def login_redirect(request):
    if request.path.startswith("/login"):
        return login_page(request)
    return status(302, Location="/login?session=hush")(request)


def reset(request):
    request.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    request.connection.close()
    request.close_connection = True
    return True


def cut_short(request):
    request.reply(200, b"PK", length=500)
    request.close_connection = True
    return True


ALL = {
    **{str(code.value): status(code.value) for code in http.HTTPStatus if 401 <= code <= 504},
    "login page": login_page,
    "login redirect": login_redirect,
    "reset": reset,
    "cut short": cut_short,
    "Retry-After": status(429, Retry_After=1),
}


def only(text, answer, times=None):
    """Misbehaves for paths that hold `text`, at most that many times."""
    seen = []

    def hook(request):
        if text not in request.path or len(seen) == times:
            return False
        seen.append(request.path)
        return answer(request)

    return hook
