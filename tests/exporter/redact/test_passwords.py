"""Passwords in commands, SQL and credential files. `§` marks where one is."""

import json
import random
import shlex
import time

import pytest

from playhead_exporter.redact import Edition, Redactor

GONE = "[REDACTED:credentials]"
PASSWORDS = ["Tr0ub4dor-3", "swordfish"]
COMMANDS = """
mysql -uroot -p§ shop
/usr/bin/mariadb -h mysql -u root -p'§'
sudo docker exec -it db mysqldump -u root -p"§" shop
mysqladmin -u root password §
ssh -p 22 db "mysql -p§ -e 'select 1'"
docker exec mysql sh -c 'mysql -p§'
curl -u ann:§ http://127.0.0.1/
curl -sSu 'ann:§' http://127.0.0.1/
curl -H 'Accept: x' --proxy-user ann:§ --user=bob:§ -X POST localhost
wget --user ann --http-password § localhost
http -a ann:§ localhost
sshpass -p § ssh -p 22 db
sshpass -p§ scp -p a db:
docker login -u docker -p § registry
podman login -p '§' registry
helm registry login -u ann -p § registry
az login -u ann -p § --tenant t
redis-cli -h db -a § ping
mongosh -u ann -p § shop
sqlcmd -S db -U sa -P § -Q 'select 1'
smbclient //db/share -U ann%§
ldapsearch -x -D cn=admin -w § -b dc=shop
openssl rsa -in k.pem -passin pass:§ -passout pass:§
keytool -list -storepass § -keystore k.jks
zip -r -P § a.zip a
unzip -P § a.zip
7z a -p§ a.7z
aws rds create-db-instance --master-user-password § --engine mysql
gpg --batch --passphrase § -d a.gpg
htpasswd -bc .htpasswd ann §
rabbitmqctl add_user ann §
""".strip().splitlines()
TEXTS = [
    *COMMANDS,
    "cd /srv && mysql -p§ shop < dump.sql | head; ls -p",
    "mysql -u root \\\n  -p§ \\\n  shop",
    "Here's how: run `mysql -p§` and wait.",
    "Command '['mysql', '-uroot', '-p§']' returned 1",
    'subprocess.run(["sshpass", "-p", "§", "ssh", "db"])',
    "echo § | sudo -S apt update",
    "ssh db \"echo '§' | sudo -kS true\"",
    "printf '%s\\n' '§' | docker login -u ann --password-stdin",
    "echo 'ann:§' | sudo chpasswd",
    'echo -e "§\\n§" | passwd ann',
    "curl -s localhost?a=1&b=2 2>/dev/null -u ann:§",
    "mysql shop < dump.sql -p§",
    "chpasswd <<EOF\nann:§\nbob:§\nEOF",
    "redis-cli -h db AUTH ann §; ls",
    "npm config set //registry.example/:_authToken §",
    "aws configure set aws_secret_access_key §",
    "sudo -S true <<< '§'",
    "SSHPASS=§ sshpass -e ssh -p 22 db",
    "ALTER USER ann WITH PASSWORD '§'",
    "create role ann\n  login encrypted password '§';",
    "psql -c \"ALTER ROLE ann PASSWORD '§'\"",
    "CREATE USER 'ann'@'%' IDENTIFIED BY '§';",
    "ALTER USER ann IDENTIFIED WITH mysql_native_password BY '§' REPLACE '§'",
    'CREATE USER ann IDENTIFIED BY "§"',
    "CREATE USER ann IDENTIFIED BY §;",
    "SET PASSWORD FOR 'ann'@'%' = '§'",
    "SET PASSWORD FOR ann = PASSWORD('§')",
    "CREATE LOGIN ann WITH PASSWORD = N'§'",
    "Server=db;User Id=ann;Password=§;",
    "host=db user=ann password=§ dbname=shop",
    "sqlplus -s ann/§@db",
    "ann:§@tcp(db:3306)/shop",
    "db:\n  password: §\n",
    "db:\n  password: § # rotate\n",
    "env:\n- name: DB_PASSWORD\n  value: §\n",
    "<password>§</password>",
    '<s:Password Type="text">§</s:Password>',
    "<password>\n  §\n</password>",
    "<password><![CDATA[§]]></password>",
    '<add key="DbPassword" value="§"/>',
    '<entry key="db.password">§</entry>',
    "<name>db.password</name>\n<value>§</value>",
    "[client]\nuser = ann\npassword = §\n",
    "machine db login ann password §",
    "machine db\r\n\tlogin ann\r\n\tpassword §\r\ndefault login bob password §\r\n",
    "db:5432:shop:ann:§",
    "# hosts\n*:*:*:ann:§\n10.0.0.1:6432:*:bob:§\n",
    "https://ann:§@git.example\n",
    "users:\n- user:\n    client-key-data: §\n",
    "port 6379\nrequirepass §\n",
]
HARMLESS = """
mkdir -p build/out
ssh -p 22 db
docker run -p 80:80 nginx login
docker run --name mysql -p3306:3306 mysql
docker run --name db mongo -p 27017:27017
docker login -u ann registry && mkdir -p build
psql -p 5432 -U ann
git log -p main
mysql -p shop
mysql -P3306 -u root -p
ssh db "mysql -p" && echo "done"
mysql -p$MYSQL_PWD -p"${password}" -p"$(cat pw)" -p<password>
curl -u ann http://127.0.0.1:80/
curl -u "$USER:$PASS" localhost
sort -u a:b
sshpass -f file ssh -p 22 db
find /var/lib/mysql -perm 600
find . -name mysql -print
unzip -p a.zip notes.txt
openssl rsa -passin env:PASS
echo hello | sudo tee -S file
echo hello | grep h; sudo -S true
cat /etc/passwd
Use redis-cli -a to log in, or sshpass -p with care.
The docker login failed and then mkdir -p build ran.
The suspect was identified by witnesses.
A user is identified by "name" here.
Reset your password today on this machine.
print('Log in with password ' + name + ' now')
    password = get_password(user)
    password = given if given else other
    password: str  # of the user
    password: The password of the user
agent.py:1234:else:return:x
2001:0470:abcd:ef01:aaaa:bbbb:cccc:dddd
ALTER USER ann WITH PASSWORD %s
ALTER USER ann WITH PASSWORD '{password}'
""".strip("\n").splitlines()


@pytest.mark.parametrize("password", PASSWORDS)
@pytest.mark.parametrize("text", TEXTS)
def test_a_password_goes_and_nothing_else(text, password):
    given, wanted = text.replace("§", password), text.replace("§", GONE)
    assert Redactor().text(given) == wanted
    assert Redactor().text(wanted) == wanted
    assert Redactor().text(json.dumps({"c": given})) == json.dumps({"c": wanted})


@pytest.mark.parametrize("text", COMMANDS)
def test_it_goes_from_arguments_and_from_json_that_is_cut_short(text):
    given, wanted = (text.replace("§", each) for each in ("swordfish", GONE))
    argv, clean = shlex.split(given), shlex.split(wanted)
    assert Redactor().command(argv) == clean
    assert Redactor().data({"argv": argv}) == {"argv": clean}
    assert Redactor().data({"cmd": argv[0], "args": argv[1:]})["args"] == clean[1:]
    assert "swordfish" not in Redactor().text(json.dumps({"c": f"cd\n{given}"})[:-1])


@pytest.mark.parametrize("size", [1, 3, 7])
@pytest.mark.parametrize("text", TEXTS[::4])
def test_it_goes_from_a_streamed_tool_call(text, size):
    given, wanted = (json.dumps({"c": text.replace("§", each)}) for each in ("swordfish", GONE))
    events = [{"delta": given[n : n + size]} for n in range(0, len(given), size)]
    assert "".join(each["delta"] for each in Redactor().events(events)) == wanted


@pytest.mark.parametrize(
    ("text", "password"),
    [
        ("mysql -p'§' shop", "two words; $and|more"),
        ("mysql -p'§' shop", "it'\"'\"'s"),
        ("sshpass -p § ssh db", "a\\!b#c"),
        ("ALTER USER ann PASSWORD '§';", "it''s here"),
        ("Server=db;Pwd={§};", "a;b c"),
        ("Server=db;Password=§;Timeout=3", "two words"),
        ("db:\n  password: §\n", "correct horse battery staple"),
        ("db:\n  password: §\n", "|\n    swordfish"),
        ("[db]\npassword = §\n", "a&b(c;d"),
        ("root:§:19000:0:99999:7:::", "$6$salt$Abc./0123456789"),
        ("rootpw {SSHA}§", "DkMTwBl+a/3DQTxCYEApdUtNXGgdUac3"),
        ("ann:§\n", "$apr1$salt$Abc./0123456789"),
        ("//registry.example/:_authToken=§\n_auth=§\n", "YW5uOnN3b3JkZmlzaA=="),
        ('{"auths": {"r": {"auth": "§"}}}', "YW5uOnN3b3JkZmlzaA=="),
        ("Card ending 1111, CVV: §.", "737"),
        ("{'cvc': '§'}", "0737"),
    ],
)
def test_awkward_values_go_whole(text, password):
    assert Redactor().text(text.replace("§", password)) == text.replace("§", GONE)


@pytest.mark.parametrize("text", [*COMMANDS, *TEXTS, "sqlplus scott/§"])
def test_a_short_text_loses_what_a_long_one_does_in_any_letter_case(text):
    rest, draw = "\n" + "and so on " * 12, random.Random(text)
    for _ in range(8):
        mixed = "".join(draw.choice([each.lower(), each.upper()]) for each in text)
        short = mixed.replace("§", PASSWORDS[0])
        assert (PASSWORDS[0] in Redactor().text(short)) <= (
            PASSWORDS[0] in Redactor().text(short + rest)
        ), short


def test_a_cards_security_code_is_a_credential():
    card = {"cvv": "737", "cardCvc": 737, "security_code": "0737"}
    assert Redactor().data(card) == dict.fromkeys(card, GONE)
    result = {"cvc_check": "pass", "cvv": "M", "code": "737"}
    assert Redactor().data(result) is result


@pytest.mark.parametrize("text", HARMLESS)
def test_a_look_alike_stays(text):
    assert Redactor().text(text) == text


@pytest.mark.parametrize("text", HARMLESS[:10])
def test_a_look_alike_stays_in_arguments(text):
    assert Redactor().data(argv := shlex.split(text.partition("&&")[0])) is argv


def test_the_first_edition_removes_what_it_always_did():
    data = ["mysql -pswordfish " + "x " * 300, ["redis-cli", "-a", "swordfish"], {"cvv": 737}]
    assert Redactor(edition=Edition.FIRST).data(data) is data
    assert "swordfish" not in str(Redactor().data(data))


@pytest.mark.parametrize(
    "unit",
    [
        *("mysql -p ", 'mysql -p"', "mysql -x 'mysql ", "curl -u zip 7z ", "echo a | sudo -S "),
        *(
            "|passwd ",
            "password ",
            "password: a ",
            "password '",
            ":1234:a",
            "a:@tcp(",
            "<password>",
        ),
    ],
)
def test_time_is_linear_on_hostile_text(unit):
    def seconds(count):
        began = time.process_time()
        Redactor().text(unit * count)
        return time.process_time() - began

    assert seconds(8000) < 24 * seconds(1000) + 0.1
