from django.contrib.auth.models import Group
from django.test import TestCase, TransactionTestCase


class RolledBack(TestCase):
    def test_deleting_all(self):
        Group.objects.create(name="a")
        self.assertEqual(Group.objects.all().delete()[0], 1)


class Flushed(TransactionTestCase):
    def test_creating(self):
        Group.objects.create(name="a")
        self.assertEqual(Group.objects.count(), 1)
