"""Every language in one vault, with no setting."""

import pytest
import Stemmer

import okf
from okf.search import languages
from tests.support import keys

# A note, and queries that have its words in other forms.
NOTES = {
    "ar": ("أعدنا تشغيل الموزع وبالمفتاح الجديد", ["موزع", "للموزع", "مفتاح"]),
    "cs": ("Zálohy se ukládají na druhý disk, když je plný.", ["záloha"]),
    "de": ("Die Kundenverwaltung läuft auf alten Häusern.", ["Haus", "Verwaltung", "Kunden"]),
    "de2": ("Der Pool für die Verbindungen ist zu klein.", ["Verbindung", "Verbindungspool"]),
    "de3": ("Lagerbestandsabgleiche laufen nachts.", ["Abgleich"]),
    "pl2": ("Kopie zapasowe bazy danych robimy codziennie i nie usuwamy ich.", ["baza"]),
    "cs2": ("Zprávy fronty běží každou noc.", ["zpráva"]),
    "mit": ("The SDK is under MIT.", ["MIT license"]),
    "el": ("Οι διακομιστές επανεκκινούνται κάθε βράδυ.", ["διακομιστής"]),
    "es": ("Los despliegues se hicieron con las pruebas fallando.", ["fallaron"]),
    "fa": ("پیام‌ها در صف کوچک ۴۲ می‌مانند", ["پيام", "كوچك", "42"]),
    "fi": ("Palvelimet käynnistetään yöllä, ja se on hidasta.", ["palvelimella"]),
    "fr": ("Nous avons supprimé l'ancien journal des tâches.", ["supprimer", "journaux", "anciennes"]),
    "he": ("בדקנו את הקובץ ובשרתים אין בעיה", ["קובץ", "שרת", "השרת"]),
    "hi": ("सभी फाइलें रात में हटाई जाती हैं", ["फाइलों"]),
    "it": ("Abbiamo aggiornato le librerie del progetto.", ["libreria", "aggiornare"]),
    "ja": ("データベースは毎晩バックアップされます", ["バックアップ"]),
    "nl": ("De wachtwoorden staan niet in het bestand.", ["wachtwoord"]),
    "pl": ("Błędy są zapisywane w osobnej kolejce.", ["błędów"]),
    "pt": ("As configurações não estão no repositório.", ["configuração"]),
    "ru": ("Очередью управляет новый планировщик.", ["очередь", "планировщика", "новая"]),
    "sv": ("Alla nycklar finns i valvet och byts varje år.", ["valv"]),
    "th": ("ฐานข้อมูลสำรองทุกคืน", ["ข้อมูล"]),
    "tr": ("Sunucular her gece ve bu şekilde başlatılır.", ["sunucu"]),
    "mixed": ("The cache is warmed at night.\n\n# Notiz\n\nWir löschen die alten Bücher nicht.", ["Buch", "warming"]),
    "en": ("The immigration form is in the drawer, and the workers die at noon.", ["forms", "why do workers die?"]),
}


@pytest.mark.parametrize("saved", [False, True])
def test_a_word_is_found_in_its_other_forms(vault, saved):
    vault.put_many([{"key": f"k-{key}", "content": text} for key, (text, _) in NOTES.items()])
    if saved:
        vault.reindex()
        vault = okf.Vault(vault.root)
    asked = {query: [f"k-{key}"] for key, (_, queries) in NOTES.items() for query in queries}
    assert {query: keys(vault.search(query))[:1] for query in asked} == asked
    assert vault.search("migration") == []


def test_stop_words_find_nothing_beside_a_real_word(vault):
    vault.put_many([{"key": f"k-{key}", "content": text} for key, (text, _) in NOTES.items()])
    vault.put("other", "Это не то, что в нём было.")
    assert keys(vault.search("что не так в очереди?")) == ["k-ru"]
    assert keys(vault.search("was ist mit der Kundenverwaltung?")) == ["k-de"]


def test_the_snippet_shows_the_other_form(vault):
    vault.put("a", "Das ist nicht wichtig und auch nicht neu. " * 9 + "Die Häuser sind alt.")
    assert "Häuser" in vault.search("Haus")[0].snippet


@pytest.mark.parametrize(
    "text",
    [
        "Use os.path and cd into the bin dir.",
        "Bump urllib3, drop py38, fix flaky lint job",
        "Redis TTL 60s per user",
        "Prefer tabs over spaces",
        "Deploy via Argo CD",
        "ES runs on three nodes.",
        "José moved the café's orders to the new queue.",
        "for x in y: del x; var de = con.get(se)",
    ],
)
def test_english_and_code_are_taken_for_no_other_language(text):
    reading = languages.detect(text)
    assert reading.codes == []
    assert reading.foreign < 0.2


def test_every_snowball_language_has_a_row_and_stop_words():
    stemmers = {language.stemmer for language in languages.LANGUAGES.values()}
    assert set(Stemmer.algorithms()) - stemmers == {"english", "porter", "dutch_porter"}
    assert [code for code in languages.LANGUAGES if not languages.stop_words(code)] == []
