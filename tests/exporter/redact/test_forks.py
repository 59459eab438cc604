from tests.support.programs import python, write


def test_a_child_redacts_whatever_another_thread_was_redacting_as_it_forked():
    script = """
        import os, signal, sys, threading, warnings
        from playhead_exporter.redact import Redactor

        warnings.simplefilter("ignore", DeprecationWarning)  # That there is a thread.
        text, statuses = '{"name": "Ann"}', []

        def fork():
            if (child := os.fork()) == 0:
                signal.alarm(10)
                os._exit(Redactor().text(text) != text)
            statuses.append(os.waitpid(child, 0)[1])

        def stop_and_fork(frame, event, _):
            # These are called where something is made on first use.
            if event == "call" and frame.f_code.co_name in ("compile", "replace"):
                caller = frame.f_back.f_globals["__name__"]
                if caller.startswith("playhead_exporter.") and not any(statuses):
                    (thread := threading.Thread(target=fork)).start()
                    thread.join()

        redactor = Redactor()
        sys.setprofile(stop_and_fork)
        redactor.text(text)
        sys.setprofile(None)
        assert set(statuses) == {0}, statuses
    """
    done = python(write("forks.py", script))
    assert (done.returncode, done.stderr) == (0, "")
